"""A core as bytes, from which this or another process makes one that acts alike, on a CPU and uncompiled."""

import io

import cloudpickle
import torch

from ding_like.config.resolve import as_tree
from ding_like.config.tree import merge
from ding_like.training.core import Core


def blueprint(core: Core) -> bytes:
    config = type(core.config).parse(merge(as_tree(core.config), {"policy": {"device": "cpu", "compile": False}}))
    parts = (type(core.policy), config, core.interface, core.policy.model)
    torch.save((parts, core.policy.inputs.state_dict()), buffer := io.BytesIO(), pickle_module=cloudpickle)
    return buffer.getvalue()


def from_blueprint(content: bytes) -> Core:
    """Only for bytes that this program has made: they are code."""
    parts, statistics = torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
    with torch.random.fork_rng([]):
        core = Core(*parts)
    core.policy.inputs.load_state_dict(statistics)
    return core
