"""Run by the peers' own Python, this answers each line of input with one timed rate."""

import os
import sys
import tempfile
from functools import partial
from typing import Any

from benchmarks.timing import Timer, Work, training

ROLLOUT = 2048
SEEDS, SEED_STEPS = 32, 16 * ROLLOUT
PUFFER_ENVS, PUFFER_STEPS, PUFFER_BATCH = 1024, 64, 8192  # The last two are PufferLib's defaults.
# XLA then compiles each inner loop whole. Of the flags that were tried, only this one helped.
FASTEST_XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"


def sbx() -> Work:
    import jax
    from sbx import PPO
    from stable_baselines3.common.logger import Logger

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # On one core it only adds hand-offs.
    model = PPO("MlpPolicy", "CartPole-v1", policy_kwargs={"net_arch": [64, 64]}, seed=0)
    model.set_logger(Logger(None, []))
    model.learn(ROLLOUT)  # The second rollout compiles again, and is the sampler's warm-up.
    return training(model, ROLLOUT)


def rejax(seeds: int = 0) -> Work:
    """With `seeds`, that many runs under ``vmap``."""
    import gymnax
    import jax
    from gymnax.wrappers import LegacyStepAPIWrapper
    from rejax import PPO

    class Wrapper(LegacyStepAPIWrapper):
        def __deepcopy__(self, memo: dict) -> "Wrapper":
            return self  # rejax copies its settings, and copying this recurses for ever.

    steps = SEED_STEPS
    env, parameters = gymnax.make("CartPole-v1")
    algorithm = PPO.create(
        env=Wrapper(env),
        env_params=parameters,
        num_envs=1,
        num_steps=ROLLOUT,
        num_minibatches=ROLLOUT // 64,
        num_epochs=10,
        ent_coef=0.0,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
    ).replace(eval_callback=lambda *_: 0)
    train, key = jax.jit(algorithm.train), jax.random.PRNGKey(0)
    if seeds:
        train, key = jax.jit(jax.vmap(algorithm.train)), jax.random.split(key, seeds)
    return lambda: int(jax.block_until_ready(train(key))[0].global_step.sum())


def rltools() -> Work:
    """With the settings of SB3's PPO."""
    os.environ["RL_TOOLS_FORCE_MKL"] = "1"  # Without MKL it is several times slower.
    import gymnasium as gym
    from rltools import PPO

    module = PPO(
        lambda: gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1),
        enable_evaluation=False,
        STEP_LIMIT=10**6,
        N_ENVIRONMENTS=1,
        ON_POLICY_RUNNER_STEPS_PER_ENV=ROLLOUT,
        ACTION_ENTROPY_COEFFICIENT=0.0,
        INITIAL_ACTION_STD=1.0,
        OPTIMIZER_ALPHA=3e-4,
        ACTOR_ACTIVATION_FUNCTION="FAST_TANH",
        CRITIC_ACTIVATION_FUNCTION="FAST_TANH",
    )
    state = module.State(0)
    return lambda: ROLLOUT * (not state.step())


def rltools_sac() -> Work:
    """Its defaults, which are 64 x 64 and batches of 100, with an update for each step."""
    os.environ["RL_TOOLS_FORCE_MKL"] = "1"
    import gymnasium as gym
    from rltools import SAC

    module = SAC(
        lambda: gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1),
        enable_evaluation=False,
        interface_name="sac",
        STEP_LIMIT=10**6,
    )
    state = module.State(0)
    return lambda: sum(not state.step() for _ in range(1000))


def puffer() -> Work:
    """Its own PPO and default policy, with Adam, on Gymnasium's NumPy CartPoles."""
    os.chdir(tempfile.gettempdir())  # Its import leaves a link in the working folder.
    import gymnasium as gym
    import pufferlib.models
    from pufferlib import pufferl

    class CartPoles(pufferlib.PufferEnv):
        def __init__(self) -> None:
            self.envs = gym.make_vec("CartPole-v1", PUFFER_ENVS, "vector_entry_point")
            self.single_observation_space = self.envs.single_observation_space
            self.single_action_space, self.num_agents = self.envs.single_action_space, PUFFER_ENVS
            super().__init__()

        def reset(self, seed: int | None = None) -> tuple:
            self.observations[:] = self.envs.reset(seed=seed)[0]
            return self.observations, []

        def step(self, actions: Any) -> tuple:
            buffers = self.observations, self.rewards, self.terminals, self.truncations
            for buffer, values in zip(buffers, self.envs.step(actions), strict=False):
                buffer[:] = values
            return *buffers, []

    sys.argv[1:], env = [], CartPoles()  # It reads its settings from the command line too.
    settings = {"device": "cpu", "optimizer": "adam", "env": "CartPole", "checkpoint_interval": 1e9}
    config = pufferl.load_config("default")["train"] | settings | {"total_timesteps": 10**10}
    pufferl.PuffeRL.print_dashboard = lambda *_, **__: None
    trainer = pufferl.PuffeRL(config, env, pufferlib.models.Default(env))
    trainer.utilization.stop()

    def work() -> int:
        trainer.evaluate()  # Its name for collecting a rollout.
        trainer.train()
        return PUFFER_ENVS * PUFFER_STEPS

    return work


PEERS = {
    "sbx": sbx,
    "rejax": rejax,
    "rejax seeds": partial(rejax, SEEDS),
    "rltools": rltools,
    "rltools sac": rltools_sac,
    "puffer": puffer,
}


if __name__ == "__main__":
    name, clock = sys.argv[1:]
    sample = Timer(clock).sampler(PEERS[name]())
    print("ready", flush=True)
    for _ in sys.stdin:
        print(sample(), flush=True)
