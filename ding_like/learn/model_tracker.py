"""Keeps optimisers and target networks in step with a model whose layers are added, removed or replaced."""

import operator
from collections.abc import Callable
from itertools import chain, takewhile
from typing import Any

from torch import Tensor, nn

from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import parts_of_type, stored_key
from ding_like.utils.errors import UsageError

Group = tuple[Adam, float | None]  # a parameter's optimiser, and its own learning rate if it has one


class ModelTracker:
    """Watches the networks among an owner's attributes, which are its policy's.

    A new parameter goes to the optimiser of the one that had its name, or else of its nearest neighbours in the tree
    of modules. Where those are split between optimisers, ``choose`` decides.
    """

    def __init__(self, owner: object) -> None:
        self._note(owner)

    def _note(self, owner: object) -> None:
        attributes = {name: part for name, part in vars(owner).items() if isinstance(part, nn.Module | nn.Parameter)}
        self._attribute_names = list(attributes)
        self._parameters: dict[str, Tensor] = {}
        self._modules: dict[str, nn.Module] = {}
        self._targets: dict[TargetNetwork, None] = {}  # an ordered set
        for name, part in attributes.items():
            self._note_part(stored_key(name), part)
        self._names: dict[Tensor, str] = {}  # the first of each parameter, in the model's order
        for name, parameter in self._parameters.items():
            self._names.setdefault(parameter, name)
        tables = (vars(module).get(kind) for module in self._modules.values() for kind in _TABLES)
        self._tables = [table for table in tables if isinstance(table, dict)]  # TorchScript's layers are fixed
        self._buffer_tables = [vars(module).get("_buffers", {}) for module in self._modules.values()]
        self._members = self._read_members(owner)
        self._buffer_count = sum(map(len, self._buffer_tables))

    def _note_part(self, name: str, part: Any) -> None:
        if isinstance(part, TargetNetwork):
            self._targets[part] = None
        elif isinstance(part, nn.Module):
            self._modules[name] = part
            for key, member in chain(part.named_parameters(recurse=False), part.named_children()):
                self._note_part(f"{name}.{key}", member)
        else:
            self._parameters[name] = part

    def _read_members(self, owner: object) -> list[Any]:
        """Many times quicker than ``parameters()``, which matters since every cycle asks."""
        return [*map(vars(owner).get, self._attribute_names), *chain.from_iterable(map(dict.values, self._tables))]

    def has_changed(self, owner: object) -> bool:
        members = self._read_members(owner)
        is_same = len(members) == len(self._members) and all(map(operator.is_, members, self._members))
        return not is_same or sum(map(len, self._buffer_tables)) != self._buffer_count

    def follow(self, owner: object, choose: Callable[[Tensor], Adam | None]) -> None:
        """Give the optimisers and target networks the layers that the networks now have."""
        now = ModelTracker(owner)
        optimizers = parts_of_type(owner, Adam)
        groups = {each: (optimizer, rate) for optimizer in optimizers for each, rate in optimizer.candidates.items()}
        gone = self._names.keys() - now._names.keys()
        candidates = {each: {p: rate for p, rate in each.candidates.items() if p not in gone} for each in optimizers}
        for parameter in now._names:
            if parameter not in self._names and parameter not in groups:
                names = [name for name, each in now._parameters.items() if each is parameter]
                neighbours = {groups.get(each) for each in self._nearest(names)}
                if group := _group_among(neighbours, names[0], parameter, choose):
                    candidates[group[0]][parameter] = group[1]
        for optimizer, its_own in candidates.items():
            if its_own.keys() != optimizer.candidates.keys():
                optimizer.set_candidates({each: its_own[each] for each in (*now._names, *its_own) if each in its_own})
        places = {module: name for name, module in reversed(self._modules.items())}
        for target in now._targets:
            target.copy_model(now._modules.get(places.get(target.online, ""), target.online))
        self._note(owner)

    def _nearest(self, names: list[str]) -> list[Tensor]:
        """The known parameters whose names have the longest start in common with one of ``names``."""
        depths: dict[Tensor, int] = {}
        for known, parameter in self._parameters.items():
            depth = max(_shared_depth(known, name) for name in names)
            depths[parameter] = max(depth, depths.get(parameter, 0))
        deepest = max([1, *depths.values()])
        return [parameter for parameter, depth in depths.items() if depth == deepest]

    def prepare_state(self, owner: object) -> None:
        """Before saving or loading. Moments are stored by name, as a changed model orders its parameters otherwise."""
        for optimizer in parts_of_type(owner, Adam):
            optimizer.names = self._names
            optimizer.follow_parameters()
        for target in self._targets:
            target.follow_optimizers()


_TABLES = ("_modules", "_parameters")  # the dicts in which a module keeps its parts


def _shared_depth(first: str, second: str) -> int:
    """How many leading parts two dotted names have in common."""
    return sum(takewhile(bool, map(operator.eq, first.split("."), second.split("."))))


def _group_among(
    neighbours: set[Group | None], name: str, parameter: Tensor, choose: Callable[[Tensor], Adam | None]
) -> Group | None:
    groups = [group for group in neighbours if group]
    if len(groups) < 2:
        return groups[0] if groups else None
    optimizers = {optimizer for optimizer, _ in groups}
    if optimizer := optimizers.pop() if len(optimizers) == 1 else choose(parameter):
        return optimizer, None
    raise UsageError(f"No optimiser is known for the new parameter {name}. Put it in a module that only one trains.")
