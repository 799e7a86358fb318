"""What a second core could add: PPO's policy and critic each take their epoch on their own thread.

They share only the advantages, which are estimated before each epoch. `learn` does not do this.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import gymnasium as gym

import pg_agents as pg
from benchmarks.options import Options
from benchmarks.peers import ROLLOUT
from benchmarks.timing import Timer
from pg_agents.algorithms.ppo import PPOUpdate
from pg_agents.analysis.comparison import figure, markdown_table
from pg_agents.jit.struct import Struct, compiled


class Halves(Struct):
    """The parts of an epoch of PPO's own update."""

    update: PPOUpdate

    def __init__(self, update: PPOUpdate) -> None:
        self.update = update

    def prepare(self) -> None:
        update = self.update
        update.read_rates()
        rows = update.experience.rows[: update.gather()]
        update.estimate_advantages(rows)
        update.actor.random.shuffle(rows)

    def epoch(self, of_critic: bool) -> None:
        update = self.update
        for first in range(0, update.experience.n_closed, update.batch_size):
            batch = update.experience.rows[first : first + update.batch_size]
            if of_critic:
                for i in range(len(batch)):
                    update.add_critic_term(batch, i)
                update.w.clipped_step(update.alpha_w, 1.0, update.max_grad_norm)
            else:
                update.begin_batch(batch)
                for i in range(len(batch)):
                    update.add_policy_term(batch, i)
                    update.theta.leave(batch, i)
                update.theta.clipped_step(update.alpha, 1.0, update.max_grad_norm)


def holding_a_rollout(width: int) -> PPOUpdate:
    env = gym.make("CartPole-v1")
    agent = pg.PPO(env=env, n_steps=ROLLOUT + 1, policy_kwargs={"net_arch": [width] * 2}, seed=0)
    obs, _ = env.reset(seed=0)
    for _ in range(ROLLOUT):
        obs, reward, terminated, truncated, _ = env.step(agent.act(obs))
        agent.observe(reward, obs, terminated, truncated)
        if terminated or truncated:
            obs, _ = env.reset()
    update = agent._trainer.stream.algorithm
    update.epsilon, update.epsilon_vf = agent.clip_range, float("inf")
    return update


def row(width: int, timer: Timer) -> list[str]:
    halves = Halves(holding_a_rollout(width))
    prepare, epoch = compiled(halves.prepare), compiled(halves.epoch, long=True)

    def one_core() -> int:
        prepare()
        epoch(True)
        epoch(False)
        return 1

    def two_cores() -> int:
        prepare()
        critic = pool.submit(epoch, True)
        epoch(False)
        critic.result()
        return 1

    with ThreadPoolExecutor(1) as pool:
        one, two = timer.rates(one_core, two_cores)
    return [f"{width} x {width}", figure(one), figure(two), f"{two / one:.2f} times"]


def measure(options: Options) -> Iterator[str]:
    timer = Timer("wall", options.timer.repeats, options.timer.seconds)
    header = ["Networks", "Epochs/s, one core", "Epochs/s, two cores", "Gain"]
    yield markdown_table(header, [row(width, timer) for width in (64, 256)])
