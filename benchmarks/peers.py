"""The JAX peers. Run by their own Python, this answers each line of input with one timed rate."""

import sys

from benchmarks.timing import Timer, Work, training

ROLLOUT = 2048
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


def rejax() -> Work:
    import gymnax
    import jax
    from gymnax.wrappers import LegacyStepAPIWrapper
    from rejax import PPO

    class Wrapper(LegacyStepAPIWrapper):
        def __deepcopy__(self, memo: dict) -> "Wrapper":
            return self  # rejax copies its settings, and copying this recurses for ever.

    steps = 16 * ROLLOUT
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
    return lambda: int(jax.block_until_ready(train(key))[0].global_step)


if __name__ == "__main__":
    name, clock = sys.argv[1:]
    sample = Timer(clock).sampler({"sbx": sbx, "rejax": rejax}[name]())
    print("ready", flush=True)
    for _ in sys.stdin:
        print(sample(), flush=True)
