"""The algorithm boxes, slow and obvious: torch differentiates, and nothing comes from pg_agents."""

import copy
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import torch


class Step(NamedTuple):
    obs: object
    action: object
    reward: float
    next_obs: object
    terminated: bool
    truncated: bool


class RandomTask(gym.Env):
    """Random observations, rewards that depend on the action, and both kinds of ending."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space
        self.steps = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.first_seed = seed
            self.observation_space.seed(seed)
        self.obs = self.observation_space.sample()
        return self.obs, {}

    def step(self, action):
        obs, self.obs = self.obs, self.observation_space.sample()
        nested = isinstance(action, dict | tuple)
        size = np.sum(gym.spaces.flatten(self.action_space, action) if nested else action)
        reward = float(np.cos(size + 0.5) + self.np_random.normal(scale=0.3))
        terminated, truncated = (self.np_random.random(2) < 0.1).tolist()
        self.steps.append(
            Step(
                obs,
                copy.deepcopy(action) if nested else np.copy(action),
                reward,
                self.obs,
                terminated,
                truncated,
            )
        )
        return self.obs, reward, terminated, truncated, {}

    def episodes(self):
        ends = [t + 1 for t, step in enumerate(self.steps) if step.terminated or step.truncated]
        return [self.steps[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def network(weights, x, hidden, outputs):
    """Layer by layer and output by output. Only an MLP has biases."""
    for layer, width in enumerate([*hidden, outputs]):
        matrix, weights = weights[: width * len(x)], weights[width * len(x) :]
        x = matrix.reshape(width, -1) @ x
        if hidden:
            x, weights = x + weights[:width], weights[width:]
        if layer < len(hidden):
            x = torch.tanh(x)
    assert len(weights) == 0
    return x


def grad(function, weights):
    weights = weights.clone().requires_grad_()
    return torch.autograd.grad(function(weights), weights)[0]


class Reference:
    def __init__(self, env, policy, hidden, theta, w, alpha, alpha_w, gamma):
        self.env, self.logistic, self.hidden = env, policy == "LogisticPolicy", hidden
        self.theta, self.w = torch.tensor(theta), None if w is None else torch.tensor(w)
        self.alpha, self.alpha_w, self.gamma = alpha, alpha_w, gamma

    def run(self, weights, obs, outputs):
        x = gym.spaces.flatten(self.env.observation_space, obs)
        return network(weights, torch.tensor(x, dtype=torch.float64), self.hidden, outputs)

    def pi(self, theta, obs):
        if self.logistic:
            p = torch.sigmoid(self.run(theta, obs, 1))
            return torch.cat([p, 1 - p])
        return torch.softmax(self.run(theta, obs, self.env.action_space.n), 0)

    def log_pi(self, theta, step):
        if isinstance(self.env.action_space, gym.spaces.Discrete):
            return self.pi(theta, step.obs)[int(step.action)].log()
        mean, log_std = self.run(theta, step.obs, 2 * step.action.size).chunk(2)
        normal = torch.distributions.Normal(mean, log_std.exp())
        return normal.log_prob(torch.tensor(step.action)).sum()

    def psi(self, step):
        return grad(lambda theta: self.log_pi(theta, step), self.theta)

    def v(self, obs):
        return self.run(self.w, obs, 1)[0]

    def grad_v(self, obs):
        return grad(lambda w: self.run(w, obs, 1)[0], self.w)

    def return_of(self, steps):
        return sum(self.gamma**k * step.reward for k, step in enumerate(steps))

    def less_baseline(self, g, obs):
        if self.w is None:
            return g
        delta = g - self.v(obs)
        self.w = self.w + self.alpha_w * delta * self.grad_v(obs)
        return delta

    def TrajectoryREINFORCE(self, episode):
        delta = self.less_baseline(self.return_of(episode), episode[0].obs)
        self.theta = self.theta + self.alpha * delta * sum(map(self.psi, episode))

    def REINFORCE(self, episode):
        for t, step in enumerate(episode):
            delta = self.less_baseline(self.return_of(episode[t:]), step.obs)
            self.theta = self.theta + self.alpha * self.gamma**t * delta * self.psi(step)

    def ActorCritic(self, episode, trace_decay=0.0):
        z_w = z_theta = 0.0
        for t, step in enumerate(episode):
            next_value = 0.0 if step.terminated else self.v(step.next_obs)
            delta = step.reward + self.gamma * next_value - self.v(step.obs)
            z_w = self.gamma * trace_decay * z_w + self.grad_v(step.obs)
            z_theta = self.gamma * trace_decay * z_theta + self.gamma**t * self.psi(step)
            self.w = self.w + self.alpha_w * delta * z_w
            self.theta = self.theta + self.alpha * delta * z_theta

    def AllActionsActorCritic(self, episode):
        for t, step in enumerate(episode):
            self._all_actions_step(step, self.gamma**t)

    def _all_actions_step(self, step, discount):
        def q(w, obs):
            return self.run(w, obs, self.env.action_space.n)

        expected = self.pi(self.theta, step.next_obs) @ q(self.w, step.next_obs)
        target = step.reward + (0.0 if step.terminated else self.gamma * expected)
        values, a = q(self.w, step.obs), int(step.action)
        direction = grad(lambda theta: values @ self.pi(theta, step.obs), self.theta)
        self.theta = self.theta + self.alpha * discount * direction
        grad_q = grad(lambda w: q(w, step.obs)[a], self.w)
        self.w = self.w + self.alpha_w * (target - values[a]) * grad_q
