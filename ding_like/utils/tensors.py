"""The tensors inside nested tuples, lists and dicts, and inside modules."""

import copy
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn
from torch.fx.node import map_aggregate


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return map_aggregate(value, lambda item: change(item) if isinstance(item, Tensor) else item)


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found


def copy_module(module: nn.Module) -> nn.Module:
    """A deep copy, also of a module that holds results of a forward pass, as a pruned one does."""
    held = tensors_in([list(vars(each).values()) for each in module.modules()])
    return copy.deepcopy(module, {id(tensor): tensor.detach().clone() for tensor in held if not tensor.is_leaf})
