"""Start from a rule of thumb: imitate it, and then learn to beat it."""

import pg_agents as pg


class Lean:
    """Push the cart the way that the pole leans. That ignores its speed, so it soon falls."""

    def predict(self, obs):
        return int(obs[2] > 0)


def show(name, policy):
    print(f"{name}: {pg.evaluate(policy, 'CartPole-v1', 20, deterministic=True, seed=0).mean:.0f}")


show("The rule", Lean())
episodes = pg.collect(Lean(), "CartPole-v1", 20, seed=0)
agent = pg.PPO(env="CartPole-v1", seed=0).pretrain(episodes)
show("Its clone", agent)
show("After 15,000 steps of PPO", agent.learn(15_000))
