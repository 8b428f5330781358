"""Policies, networks and batches so simple that the right losses can be worked out by hand."""

import math

import torch
from torch import nn, tensor

from ding_like.config.tree import nest
from ding_like.data.batch import Batch

FROZEN = 1e-12  # a learning rate at which one loss does not change the next


def make(kind, model, action_shape=2, *, target=None, **dotted):
    """The target network gets the weights of ``target``, so that a loss shows which of the two networks it read."""
    cfg = {"model.obs_shape": 1, "model.action_shape": action_shape}
    policy = kind(nest(cfg | {key.replace("__", "."): value for key, value in dotted.items()}), model)
    if target is not None:
        policy.target_model.load_state_dict(target.state_dict())
    return policy


class Table(nn.Module):
    """Q-values, or distributions of them, looked up by the observation."""

    def __init__(self, table):
        super().__init__()
        self.table = nn.Parameter(tensor(table))

    def forward(self, obs):
        entry = self.table[obs[:, 0].long()]
        return {"logit": entry} if entry.dim() == 2 else {"distribution": entry, "logit": entry @ tensor([-1.0, 0, 1])}


def transition(action, discount=0.5, **extra):
    columns = {
        "obs": [[0.0]],
        "next_obs": [[1.0]],
        "action": [action],
        "reward": [1.0],
        "discount": [discount],
        **extra,
    }
    return Batch({name: tensor(values) for name, values in columns.items()})


class LinearQAC(nn.Module):
    """The actor says ``action``, or N(``action`` - 0.5, 1). Critic i says ``levels[i] * obs + action``."""

    def __init__(self, levels, action=0.5):
        super().__init__()
        self.actor, self.critic = nn.ParameterList([tensor(action)]), nn.ParameterList([tensor(levels)])

    def forward(self, x, mode):
        if mode == "compute_actor":
            action = self.actor[0].expand(len(x), 1)
            return {"action": action, "logit": [action - 0.5, torch.ones_like(action)]}
        q = [(level * x["obs"] + x["action"])[:, 0] for level in self.critic[0]]
        return {"q_value": q if len(q) > 1 else q[0]}


class TableQAC(nn.Module):
    """A table for each critic. The actor picks action 1 ``odds`` times as often as action 0."""

    def __init__(self, *tables, odds=3):
        super().__init__()
        self.actor = nn.ParameterList([tensor([0, math.log(odds)])])
        self.critic = nn.ModuleList(map(Table, tables))

    def forward(self, obs, mode):
        return {"logit": self.actor[0].expand(len(obs), 2), "q_value": [q(obs)["logit"] for q in self.critic]}
