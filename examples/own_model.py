"""Train a network of your own, and export it for a program that has only torch."""

import torch
from torch import nn

import ding_like


class Network(nn.Module):
    """DQN asks for the Q-values under the key 'logit'."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 128), nn.LayerNorm(128), nn.ReLU(), nn.Linear(128, 2))

    def forward(self, obs):
        return {"logit": self.layers(obs)}


torch.manual_seed(0)
agent = ding_like.DQNAgent("CartPole-v1", model=Network())
agent.train(step=100_000)
agent.best.export("pole.pt2")

policy = torch.export.load("pole.pt2").module()
pushes = policy(torch.tensor([[0, 0, -0.1, -1], [0, 0, 0.1, 1]]))
print("When the pole falls left and right, it pushes", pushes)
