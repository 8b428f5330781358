"""Policies, networks and batches so simple that the right losses can be worked out by hand."""

from torch import nn, tensor

from ding_like.config.tree import nest
from ding_like.data.batch import Batch


def make(kind, model, action_shape=2, **dotted):
    cfg = {"model.obs_shape": 1, "model.action_shape": action_shape}
    return kind(nest(cfg | {key.replace("__", "."): value for key, value in dotted.items()}), model)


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
