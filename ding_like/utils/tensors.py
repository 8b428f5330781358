"""The tensors inside nested tuples, lists and dicts."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.fx.node import map_aggregate


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return map_aggregate(value, lambda item: change(item) if isinstance(item, Tensor) else item)


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found
