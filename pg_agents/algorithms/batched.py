"""What is common to the algorithms that store steps and learn from them later."""

import numpy as np

from pg_agents.checkpoint.parameters import checked
from pg_agents.nn.network import Network
from pg_agents.policies.scaling import RewardScaler
from pg_agents.rollout.actor import Actor
from pg_agents.rollout.algorithm import Algorithm
from pg_agents.rollout.experience import Experience


class Batched(Algorithm):
    experience: Experience
    n_steps: int
    max_grad_norm: float

    def __init__(self, actor: Actor, critic: Network, reward_scaler: RewardScaler) -> None:
        super().__init__(actor, critic, reward_scaler)
        inputs, dtype = critic.architecture.inputs, critic.architecture.dtype
        self.experience = Experience(inputs, actor.policy.action_size, len(actor.envs), dtype)

    def bootstraps(self) -> bool:
        """Whether the critic's value stands in for the rest of an episode that was cut."""
        return True

    def observe(self, env: int) -> None:
        self.experience.store(self.experience.append(env), self, env)

    def end_episode(self, env: int) -> None:
        self.close_segment(env)

    def close_segment(self, env: int) -> None:
        if self.experience.open_length(env) > 0:
            self.experience.close(env, self.next_value(env) if self.bootstraps() else 0.0)

    def close_rollout(self) -> bool:
        if self.bootstraps():
            for env in range(len(self.rewards)):
                self.close_segment(env)
        return self.experience.n_closed > 0

    def log_ratio(self, t: int) -> float:
        """ln pi(a_t) for the selected distribution, less its value when a_t was taken."""
        return self.policy.log_prob(self.experience.actions, t) - self.experience.log_probs[t]

    def needs_room(self) -> bool:
        return self.experience.full

    def make_room(self) -> None:
        self.experience.reserve(int(1.5 * self.experience.filled.max()))

    def in_flight(self) -> dict[str, np.ndarray]:
        filled = self.experience.filled[0]
        return {name: column[0, :filled] for name, column in self.experience.columns().items()}

    def restore_in_flight(self, arrays: dict[str, np.ndarray]) -> None:
        experience, filled = self.experience, len(arrays["rewards"])
        experience.reserve(filled)
        experience.filled[0] = experience.n_filled = filled
        for name, column in self.in_flight().items():
            column[...] = checked(name, arrays[name], column)
        last_end = max(np.flatnonzero(arrays["ends"]).tolist(), default=-1)
        experience.closed[0] = experience.n_closed = last_end + 1
        indices = experience.features.indices[:filled]
        if ((indices < 0) | (indices >= experience.layout.categories)).any():
            raise ValueError("a stored observation is outside the observation space")
        self.policy.check_actions(experience.actions[:filled])
