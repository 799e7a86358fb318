"""An agent with masks never takes an illegal action, however the env gives them."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from sb3_contrib.common.maskable.callbacks import MaskableEvalCallback
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv
from toys import START_METHOD, Walk, every_agent, make, reloaded, state_of

import pg_agents as pg


class Strict(gym.Env):
    """Allows a random few of its actions, in an array that it reuses, and pays for high ones."""

    def __init__(self, by="method", n=5, form=lambda mask: mask):
        self.by, self.form, self.mask = by, form, np.zeros(n, np.int8)
        self.observation_space, self.action_space = Box(0, 1, (1,)), Discrete(n)
        if by == "observation":
            self.observation_space = Dict(action_mask=MultiBinary(n))
        if by == "method":
            self.action_masks = lambda: self.form(self.mask)

    def show(self, over=False):
        self.mask[:] = self.np_random.random(len(self.mask)) < 0.3
        self.mask[self.np_random.integers(len(self.mask))] = 1
        self.mask *= not over
        shown = {"action_mask": self.form(self.mask).copy()}
        obs = shown if self.by == "observation" else np.zeros(1, np.float32)
        return obs, shown if self.by == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def step(self, action):
        assert self.mask[action], "an illegal action"
        terminated, truncated = (self.np_random.random(2) < 0.15).tolist()
        obs, info = self.show(over=terminated)
        return obs, float(action), terminated, truncated, info


def vector(kind, mode):
    return lambda by: kind([lambda: Strict(by)] * 2, autoreset_mode=mode)


ENVS = {
    "plain": Strict,
    "dummy": lambda by: DummyVecEnv([lambda: Strict(by)] * 2),
    **{mode.value: vector(gym.vector.SyncVectorEnv, mode) for mode in gym.vector.AutoresetMode},
}
REMOTE = {
    "async": vector(gym.vector.AsyncVectorEnv, gym.vector.AutoresetMode.NEXT_STEP),
    "subprocess": lambda by: SubprocVecEnv([lambda: Strict(by)] * 2, start_method=START_METHOD),
}


@pytest.mark.slow
@pytest.mark.parametrize("by", ["method", "info", "observation"])
@pytest.mark.parametrize("kind", [*ENVS, *REMOTE])
def test_in_every_kind_of_env(kind, by):
    agent = make("PPO", env := (ENVS | REMOTE)[kind](by), use_masks=True).learn(200)
    assert len(pg.evaluate(reloaded(agent), env, 10).returns) == 10
    env.close()


@every_agent
def test_every_agent_learns_the_same_in_the_users_own_loop(name):
    agent, own, env = (
        make(name, Strict(), use_masks=True),
        make(name, Strict(), use_masks=True),
        Strict(),
    )
    assert agent.learn(1500).distribution([0.0], np.ones(5)).probs.argmax() >= 3
    obs, _ = env.reset(seed=0)
    for step in range(200):
        obs, reward, terminated, truncated, _ = env.step(own.act(obs, env.action_masks()))
        own = reloaded(own) if step % 50 == 0 else own
        own.observe(reward, obs, terminated, truncated, env.action_masks())
        obs = env.reset()[0] if terminated or truncated else obs
    assert own.num_timesteps == 200


@pytest.mark.parametrize("kind", ["dummy", "SameStep"])
def test_the_mask_at_a_truncation_is_that_of_the_last_state(kind):
    by_method, by_info = (
        make("AllActionsActorCritic", ENVS[kind](by), use_masks=True).learn(200)
        for by in ("method", "info")
    )
    assert state_of(by_method) == state_of(by_info)


@pytest.mark.parametrize("form", [np.ndarray.tolist, np.float32, np.bool_, np.atleast_2d])
def test_a_mask_in_any_form_gives_the_same_agent(form):
    first, second = (
        make("A2C", env, use_masks=True).learn(100) for env in (Strict(), Strict(form=form))
    )
    assert state_of(first) == state_of(second)


def test_a_policy_that_is_sure_of_an_illegal_action_does_not_take_it():
    agent = make("A2C", Strict(n=3000), use_masks=True, policy_kwargs={"net_arch": []})
    theta, mask = agent.theta.copy(), np.arange(3000) % 1000 == 7
    theta[-1] = 1e6
    agent.theta, obs = theta, np.zeros((500, 1))
    for deterministic in False, True:
        assert mask[agent.predict(obs, deterministic=deterministic, action_masks=mask)[0]].all()
    assert agent.distribution([0.0], mask).probs[~mask].max() == 0
    assert agent.log_prob([0.0], 2999, mask) == -np.inf
    assert agent.entropy([0.0], mask) == pytest.approx(np.log(3), abs=0.01)
    assert not agent.score([0.0], 7, mask)[-3000:][~mask].any()


def test_choices_take_their_masks_joined_or_apart():
    env = Walk()
    env.action_space = MultiDiscrete([2, 3])
    agent = make("A2C", env, use_masks=True)
    for mask in [0, 1, 0, 0, 1], ([0, 1], [0, 0, 1]):
        assert agent.predict([0.0, 0.0], action_masks=mask)[0].tolist() == [1, 2]
    masks = [[0, 1, 0, 0, 1], [1, 0, 0, 1, 0]]
    assert agent.predict(np.zeros((2, 2)), action_masks=masks)[0].tolist() == [[1, 2], [0, 1]]


@pytest.mark.parametrize(
    "spoil, cause",
    [
        (lambda m: m[1:], "has 4 flags"),
        (np.zeros_like, "allows nothing"),
        (lambda m: 2 * m, "should hold only 0s"),
    ],
)
def test_a_bad_mask_names_its_env_and_its_step(spoil, cause):
    calls = iter(range(100))
    bad = Strict(form=lambda mask: spoil(mask) if next(calls) > 10 else mask)
    with pytest.raises(ValueError, match=rf"mask from env 1 at step \d+ {cause}"):
        make("A2C", DummyVecEnv([Strict, lambda: bad]), use_masks=True).learn(100)


def test_masks_must_be_given_exactly_where_they_are_used():
    with pytest.raises(ValueError, match="is missing"):
        make("A2C", Walk(), use_masks=True).learn(10)
    with pytest.raises(ValueError, match="discrete"):
        pg.MaskablePPO(env="Pendulum-v1")
    with pytest.raises(ValueError, match="pass action_masks"):
        pg.MaskablePPO(env=Strict()).predict([0.0])
    with pytest.raises(ValueError, match="use_masks=True"):
        pg.PPO(env=Strict()).predict([0.0], action_masks=np.ones(5))


def test_sb3s_own_evaluation_names_the_one_that_passes_masks():
    with pytest.raises(ValueError, match="MaskableEvalCallback"):
        pg.MaskablePPO(env=Strict()).learn(2, EvalCallback(Monitor(Strict()), eval_freq=1))


def test_with_sb3_contribs_tools():
    def masked():
        return Monitor(ActionMasker(Strict("nothing"), lambda env: env.mask))

    agent = pg.MaskablePPO.like_sb3(env=masked(), n_steps=64)
    agent.learn(200, callback := MaskableEvalCallback(masked(), eval_freq=100, verbose=0))
    assert callback.last_mean_reward > 0 and evaluate_policy(copy.deepcopy(agent), masked())[0] > 0


@pytest.mark.slow
def test_a_function_envs_masks_hold_in_the_compiled_loop():
    def reset(rng):
        return np.array([float(rng.integers(0, 3))])

    def step(state, action, rng):
        return reset(rng), -100.0 if action == state[0] else 1.0, False

    def action_masks(state):
        return np.arange(3) != state[0]

    spaces, options = (
        (Box(0, 2, (1,)), Discrete(3)),
        {"action_masks": action_masks, "max_episode_steps": 5},
    )
    fast, slow = (
        make(
            "PPO",
            pg.envs.FunctionEnv(reset, step, *spaces, compile=flag, **options),
            use_masks=True,
        ).learn(200)
        for flag in (True, False)
    )
    assert state_of(fast) == state_of(slow) and set(fast.history.returns) == {5}


def test_the_exact_return_and_the_estimator_honour_taxis_masks():
    agent = pg.REINFORCE.textbook(env="Taxi", learning_rate=0.1, use_masks=True)
    # No legal move costs 10, and in five steps none earns 20 more than rarely.
    assert pg.exact.expected_return(agent, "Taxi", horizon=5) == pytest.approx(-5, abs=0.01)
    report = pg.exact.measure_estimator(agent, "Taxi", 2000, horizon=5, seed=0)
    assert np.abs(report.bias).max() < 0.1
    env = gym.make("Taxi").unwrapped
    illegal = np.array([env.action_mask(state) == 0 for state in range(500)]).T.ravel()
    assert not report.variance[illegal].any() and report.variance[~illegal].any()


def test_the_parts_of_a_mask_must_fit_their_choices():
    env = Strict()
    env.action_space = MultiDiscrete([2, 3])
    agent, obs = pg.MaskablePPO(env=env), np.zeros(1)
    assert agent.predict(obs, action_masks=[[0, 1], [0, 0, 1]])[0].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"sizes \[3, 2\]"):
        agent.predict(obs, action_masks=[[0, 1, 1], [1, 1]])


def test_contribs_keyword_and_locals():
    def on_step(local, _):
        seen.append(local["action_masks"][0])
        assert seen[-1][local["actions"][0]]
        return True

    seen, agent = [], pg.MaskablePPO(env=Strict())
    agent.learn(50, on_step, use_masking=True)
    assert len(seen) == 50 and not np.all(seen)
    with pytest.raises(ValueError, match="use_masks=False"):
        agent.learn(50, use_masking=False)
