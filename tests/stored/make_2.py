"""Write a checkpoint of each kind of policy and scaling, and what it answers, into the folder 2/.

Release 0.2.0 (commit 63aa8d2) ran this. Every later release must open its files as they are.
"""

from operator import attrgetter
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete

import pg_agents as pg

FOLDER = Path(__file__).parent / "2"
VECTOR, IMAGE, WIDE = Box(10, 30, (3,)), Box(0, 9, (6, 6, 2), np.uint8), Box(-500, 900, (2,))
SMALL = {"net_arch": [4]}
CONV = {"conv": [(2, 3, 2)], "features_dim": 3}
LSTM = SMALL | {"lstm_hidden_size": 3}
BOOK = {"learning_rate": 1e-7, "critic_learning_rate": 1e-5}
# The constructor, the two spaces, `policy_kwargs`, and other keywords.
CASES = {
    "zoomed": ("PPO", VECTOR, WIDE, SMALL, {"std_rate_factor": 10}),
    "one-hot": ("A2C", Discrete(7), MultiDiscrete([2, 3]), SMALL | {"activation_fn": "relu"}, {}),
    "first scaling": (
        *("REINFORCE", VECTOR, MultiBinary(2), SMALL),
        {"robust_observations": False, "adaptive_rewards": False, "learning_rate": 1e-3},
    ),
    "logistic": ("TrajectoryREINFORCE", VECTOR, Discrete(2), {}, {"policy": "LogisticPolicy"}),
    "continuing": ("ActorCritic", VECTOR, WIDE, SMALL, {"continuing": True}),
    "all actions": ("AllActionsActorCritic", VECTOR, Discrete(3), SMALL, {}),
    "textbook": ("ActorCritic.textbook", VECTOR, Box(-1, 1, (1,)), {}, BOOK),
    "gSDE": ("PPO.like_sb3", VECTOR, WIDE, SMALL, {"use_sde": True, "n_steps": 64}),
    "TRPO": ("TRPO", VECTOR, WIDE, SMALL | {"state_dependent_std": True}, {}),
    "mixed actions": ("PPO", VECTOR, Dict(gear=Discrete(3), lever=WIDE), SMALL, {}),
    "masks": ("MaskablePPO", VECTOR, Discrete(3), SMALL, {}),
    "images": ("PPO", Dict(a=IMAGE, b=VECTOR), Discrete(3), CONV, {"policy": "CnnPolicy"}),
    "memory": ("RecurrentPPO", IMAGE, WIDE, LSTM | CONV, {"policy": "CnnLstmPolicy"}),
    "signed image": ("A2C", Box(-3, 2, (6, 6, 2)), Discrete(3), CONV, {"policy": "CnnPolicy"}),
    "wide image": (
        *("A2C", Dict(a=Box(0, 255, (6, 6, 2), np.uint16), b=Box(0, 1, (2, 3, 3))), Discrete(3)),
        *(CONV | SMALL | {"normalize_images": True}, {"normalize": False}),
    ),
    "VecNormalize": ("from_sb3", VECTOR, WIDE, SMALL, {}),
}
# Saved before they had an env: each constructor, and its keywords.
WITHOUT_ENV = {
    "PPO": {"critic_learning_rate": 0.002},
    "PPO.like_sb3": {},
    "A2C": {"learning_rate": 0.004},
    "REINFORCE.textbook": {"learning_rate": 0.004},
}
IN_OWN_LOOP = "zoomed", "continuing", "mixed actions", "masks"


class Task(gym.Env):
    """Random observations, and a cost for large actions."""

    def __init__(self, name):
        _, self.observation_space, self.action_space, *_ = CASES[name]

    def action_masks(self):
        return np.array([True, False, True])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**30)))
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.t += 1
        reward = 5 - np.abs(gym.spaces.flatten(self.action_space, action)[-2:]).mean()
        return self.observation_space.sample(), float(reward), False, self.t == 25, {}


def answers(agent, observations):
    masks = {"action_masks": [True, False, True]} if agent.use_masks else {}
    found = {"value": agent.value(observations), "returns": agent.history.returns[-3:]}
    parts = agent.distribution(observations, **masks)
    for key, part in (parts if isinstance(parts, dict) else {"": parts}).items():
        found |= {f"{key} {name}": values for name, values in vars(part).items()}
    for name, deterministic in ("mode", True), ("sample", False):
        actions = agent.predict(observations, deterministic=deterministic, **masks)[0]
        found[name] = actions["lever"] if isinstance(parts, dict) else actions
    return found


def questions(name):
    """The last of them is far outside what the agent has seen."""
    space = gym.vector.utils.batch_space(CASES[name][1], 4)
    rng = np.random.default_rng(0)

    def draw(part):
        if isinstance(part, MultiDiscrete):
            return np.arange(4)
        values = rng.uniform(part.low, part.high)
        values[-1] *= 20 if part.dtype == np.float32 else 1
        return values.astype(part.dtype)

    return (
        {key: draw(one) for key, one in space.items()} if isinstance(space, Dict) else draw(space)
    )


def converted(env, options):
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    scaled = VecNormalize(DummyVecEnv([lambda: env]), clip_obs=5)
    return pg.from_sb3(PPO("MlpPolicy", scaled, n_steps=64, policy_kwargs=options).learn(128))


def write(name):
    (kind, _, _, options, keywords), env = CASES[name], Task(name)
    if kind == "from_sb3":
        agent = converted(env, options)
    else:
        agent = attrgetter(kind)(pg)(env=env, seed=0, policy_kwargs=options, **keywords)
        agent.learn(10_000 if name == "zoomed" else 1100)
    obs = env.reset(seed=0)[0]
    for _ in range(30 * (name in IN_OWN_LOOP)):
        action = agent.act(obs, env.action_masks() if agent.use_masks else None)
        obs, reward, terminated, truncated, _ = env.step(action)
        agent.observe(reward, obs, terminated, truncated)
    agent.save(FOLDER / name.replace(" ", "_"))
    return {f"{name}: {key}": one for key, one in answers(agent, questions(name)).items()}


if __name__ == "__main__":
    found = {key: one for name in CASES for key, one in write(name).items()}
    np.savez_compressed(FOLDER / "answers.npz", **found)
    for kind, keywords in WITHOUT_ENV.items():
        attrgetter(kind)(pg)(seed=0, **keywords).save(FOLDER / f"no_env_{kind}.zip")
