"""Write a small checkpoint of each agent, and what it answers, into this folder.

Every later release must open these files. So once they are released, add new ones beside them
and leave the old ones as they are.
"""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

import pg_agents as pg

FOLDER = Path(__file__).parent
SMALL = {"seed": 0, "policy_kwargs": {"net_arch": [4]}}
CASES = {
    "TrajectoryREINFORCE": ("FrozenLake-v1", {"n_steps": 20, **SMALL}),
    "REINFORCE": ("Pendulum-v1", SMALL),
    "ActorCritic": ("CartPole-v1", {"policy": "LinearPolicy", "seed": 0}),
    "AllActionsActorCritic": ("Blackjack-v1", SMALL),
    "A2C": ("CartPole-v1", {"learning_rate": lambda left: 0.01 * left**2, **SMALL}),
    "PPO": ("Pendulum-v1", {"use_sde": True, "n_steps": 128, **SMALL}),
}


def make_env(name):
    env = gym.make(CASES[name][0])
    return gym.wrappers.TimeAwareObservation(env, flatten=False) if name == "A2C" else env


def answers(agent, observations):
    space = agent.observation_space
    items = space.from_jsonable(observations)
    batch = concatenate(space, items, create_empty_array(space, len(items)))
    found = vars(agent.distribution(batch)) | {
        "value": agent.value(batch),
        "mode": agent.predict(batch, deterministic=True)[0],
        "sample": agent.predict(batch)[0],
        "returns": agent.history.returns[-3:],
        "num_timesteps": agent.num_timesteps,
    }
    return {key: np.asarray(values).tolist() for key, values in found.items()}


def write(name):
    env = make_env(name)
    agent = getattr(pg, name)(**CASES[name][1]).learn(env, 400)
    if name == "ActorCritic":  # Part-way through the user's own loop, so with traces.
        obs, reward, terminated, truncated, _ = env.step(agent.act(env.reset(seed=0)[0]))
        agent.observe(reward, obs, terminated, truncated)
    agent.save(FOLDER / name)
    observations = env.observation_space.to_jsonable([env.reset(seed=k)[0] for k in range(4)])
    expected = {"observations": observations, "answers": answers(agent, observations)}
    (FOLDER / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    for name in CASES:
        write(name)
    pg.PPO(seed=0).save(FOLDER / "no_env_PPO")
