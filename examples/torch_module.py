"""A policy of your own in torch: couriers that attend to each other."""

from couriers import Couriers
from torch import nn

import pg_agents as pg


class Dispatcher(nn.Module):
    def __init__(self, observation_space, action_space, width=32):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(observation_space.shape[1], width), nn.ReLU())
        self.attend = nn.TransformerEncoderLayer(width, 2, width, dropout=0.0, batch_first=True)
        self.preference, self.value = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, obs):
        couriers = self.attend(self.embed(obs))
        return self.preference(couriers).squeeze(-1), self.value(couriers.mean(dim=1))


agent = pg.PPO(Dispatcher, Couriers(), n_epochs=4, seed=0).learn(8000)
agent.save("dispatcher")

agent = pg.load("dispatcher", policy=Dispatcher)  # A checkpoint holds no code.
result = pg.evaluate(agent, Couriers(), 500, deterministic=True, seed=0)
print(f"It sends the best courier {result.mean:.0%} of the time")
