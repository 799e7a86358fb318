"""Jobs that are measured in a process of their own. Each imports only what a user's script would.

``python -m benchmarks.fresh '["job", arguments...]'`` prints its result and peak memory as JSON.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any

SOLVED_RETURN, SOLVED_EPISODES = 475, 20


def first_update(algorithm: str) -> dict[str, Any]:
    import gymnasium as gym

    import pg_agents as pg

    getattr(pg, algorithm)(seed=0).learn(gym.make("CartPole-v1"), total_episodes=1)
    return {}


def solve_cartpole(algorithm: str, seed: int) -> dict[str, Any]:
    """Train with a budget of 100,000 steps, and stop as soon as the latest episodes are good."""
    import gymnasium as gym

    env = gym.make("CartPole-v1")
    if algorithm == "Zoo PPO":
        from benchmarks.zoo import make_tuned

        agent = make_tuned("PPO", env, seed)
    else:
        import pg_agents as pg

        agent = getattr(pg, algorithm)(env=env, seed=seed)

    def solved() -> bool:
        latest = [episode["r"] for episode in agent.ep_info_buffer][-SOLVED_EPISODES:]
        return sum(latest) >= SOLVED_RETURN * SOLVED_EPISODES

    agent.learn(100_000, callback=lambda *_: agent.num_timesteps % 256 > 0 or not solved())
    return {"solved": solved()}


def at_scale(clock: str, steps: int, n_envs: int, size: int, length: int | None) -> dict[str, Any]:
    import gymnasium as gym

    import pg_agents as pg
    from benchmarks.envs import Replay, box

    envs = gym.vector.SyncVectorEnv([lambda: Replay(box(size), length)] * n_envs)
    return _timed(pg.REINFORCE(env=envs, seed=0), clock, steps)


def corridor(clock: str, steps: int) -> dict[str, Any]:
    import pg_agents as pg

    agent = pg.REINFORCE.textbook(env="pg_agents/ShortCorridor-v0", learning_rate=2**-13, seed=0)
    return _timed(agent, clock, steps)


def _timed(agent: Any, clock: str, steps: int) -> dict[str, Any]:
    from benchmarks.timing import Timer, training

    agent.learn(1)
    rate = Timer(clock, seconds=0).rate(training(agent, steps))
    return {"rate": rate, "episodes": len(agent.history)}


if __name__ == "__main__":
    job, *arguments = json.loads(sys.argv[1])
    result = globals()[job](*arguments)
    # Unlike getrusage's peak, this one does not start from the parent's size.
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]
    print(json.dumps(result | {"megabytes": int(peak) * 1024 / 1e6}))
