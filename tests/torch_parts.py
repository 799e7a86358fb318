"""Torch modules as users write them."""

from typing import ClassVar

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class Scorer(nn.Module):
    """A whole policy, which scores each row."""

    def __init__(self, observation_space, action_space, width=8):
        super().__init__()
        self.rows = nn.Sequential(nn.Linear(observation_space.shape[1], width), nn.Tanh())
        self.score, self.value = nn.Linear(width, 1), nn.Linear(width, 1)

    def forward(self, obs):
        rows = self.rows(obs)
        return self.score(rows).squeeze(-1), self.value(rows.mean(1))


class Attention(BaseFeaturesExtractor):
    def __init__(self, observation_space, width=8):
        super().__init__(observation_space, width)
        self.embed = nn.Linear(observation_space.shape[1], width)
        self.block = nn.TransformerEncoderLayer(width, 2, 2 * width, dropout=0.0, batch_first=True)

    def forward(self, obs):
        return self.block(self.embed(obs)).mean(1)


class Normed(BaseFeaturesExtractor):
    """`calls` has the mode and the batch size of each pass."""

    calls: ClassVar[list] = []

    def __init__(self, observation_space, dropout=0.0, activation=nn.ReLU):
        super().__init__(observation_space, 6)
        first = nn.Linear(observation_space.shape[0], 6, bias=False)
        self.net = nn.Sequential(first, nn.BatchNorm1d(6), activation(), nn.Dropout(dropout))

    def forward(self, obs):
        self.calls.append((self.training, obs.shape[0]))
        return self.net(obs)


class Grid(BaseFeaturesExtractor):
    """MiniGrid's recipe for SB3: three convolutions of 2 x 2, and a dense layer."""

    def __init__(self, observation_space, features_dim=16, normalized_image=False):
        super().__init__(observation_space, features_dim)
        sizes, layers = [observation_space.shape[0], 16, 32, 64], []
        for index in range(3):
            layers += nn.Conv2d(*sizes[index : index + 2], 2), nn.ReLU()
        self.cnn = nn.Sequential(*layers)
        count = self.cnn(torch.zeros(1, *observation_space.shape)).numel()
        self.linear = nn.Sequential(nn.Linear(count, features_dim), nn.ReLU())

    def forward(self, obs):
        return self.linear(self.cnn(obs).flatten(1))
