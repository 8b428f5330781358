"""The layers of a policy's networks are fixed during a call. This notices a change, and starts anew after one."""

import copy
import operator
from collections.abc import Callable
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import load_state, modules_of, parts_of_type, saved_parts, state_of
from ding_like.utils.errors import UsageError


class Layers:
    """A record of the modules and parameters in the attributes of ``owner``. Weights and freezing are not in it."""

    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._names = [name for name, part in vars(owner).items() if isinstance(part, nn.Module | nn.Parameter)]
        networks = parts_of_type(owner, nn.Module)
        self._parameters = [parameter for network in networks for parameter in network.parameters()]
        # A module's own dicts are many times quicker to read than `parameters()`, and each cycle may ask.
        modules = [vars(module) for network in networks for module in network.modules()]
        tables = (module.get(kind) for module in modules for kind in ("_modules", "_parameters"))
        self._tables = [table for table in tables if isinstance(table, dict)]  # TorchScript's layers are fixed
        self._buffers = [(each["_buffers"], each["_non_persistent_buffers_set"]) for each in modules]
        self._members, self._sizes = self._read()

    def _read(self) -> tuple[list[Any], list[Any]]:
        members = [*map(vars(self._owner).get, self._names), *chain.from_iterable(map(dict.values, self._tables))]
        stored = (len(buffers) - len(caches) for buffers, caches in self._buffers)  # `forward` may add a cache
        return members, [len(members), *stored, *(each.shape for each in self._parameters)]

    def have_changed(self) -> bool:
        members, sizes = self._read()
        return sizes != self._sizes or not all(map(operator.is_, members, self._members))


def named_parameters(owner: object) -> dict[Tensor, str]:
    """The first name, as in a checkpoint, of each parameter in the attributes of ``owner``, but for targets'."""
    names: dict[Tensor, str] = {}
    for key, part in saved_parts(owner, private=True).items():
        if isinstance(part, nn.Module):
            names = {each: name for name, each in part.named_parameters(key)} | names
        elif isinstance(part, nn.Parameter):
            names.setdefault(part, key)
    copies = {each for target in modules_of(owner, TargetNetwork) for each in target.parameters()}
    return {parameter: name for parameter, name in names.items() if parameter not in copies}


def set_up_again(owner: object, setup: Callable[[], None]) -> None:
    """Call ``setup``, which makes attributes of ``owner`` anew, and give those what their predecessors had learned."""
    earlier = dict(vars(owner))
    targets = modules_of(owner, TargetNetwork)
    by_name = {name: parameter for parameter, name in named_parameters(owner).items()}
    trained = {parameter for optimizer in parts_of_type(owner, Adam) for parameter in optimizer.moments()}
    state = copy.deepcopy(state_of(owner, without=(Adam, torch.optim.Optimizer)))
    try:
        setup()
        made = {name: parameter.shape for parameter, name in named_parameters(owner).items()}
        if lost := [name for name, each in by_name.items() if each not in trained and made.get(name) != each.shape]:
            raise UsageError(f"setup() does not make {lost[0]} as it now is. Only the model's layers may be changed.")
    except BaseException:
        vars(owner).update(earlier)
        raise
    finally:
        for key, part in reversed(saved_parts(owner).items()):  # the model comes last, as others may hold its layers
            if key in state and isinstance(part, nn.Module):  # a target network's state has the earlier layers
                shapes = {name: getattr(value, "shape", None) for name, value in part.state_dict().items()}
                stored = state.pop(key).items()
                fitting = {name: value for name, value in stored if getattr(value, "shape", None) == shapes.get(name)}
                part.load_state_dict(fitting, strict=False)
        load_state(owner, state)
    # The model's parameters are their own predecessors. Those of a network that `setup` makes go by name.
    predecessors = {parameter: by_name.get(name, parameter) for parameter, name in named_parameters(owner).items()}
    for parameter, before in predecessors.items():
        parameter.requires_grad_(before.requires_grad)
    for name, part in vars(owner).items():
        if isinstance(part, Adam) and name in earlier:
            part.take_over(earlier[name], predecessors)
    for target, predecessor in zip(modules_of(owner, TargetNetwork), targets, strict=False):
        target.take_over(predecessor, predecessors)
