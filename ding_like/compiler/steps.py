"""The three kinds of step that a program is made of."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ding_like.compiler.tracing import Call, address, tensors_in


class View(NamedTuple):
    """Which elements of which buffer."""

    buffer: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def of(cls, tensor: Tensor) -> "View":
        strides = tuple(stride if size > 1 else 0 for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return cls(address(tensor), int(tensor.storage_offset()), tuple(tensor.shape), strides, tensor.dtype)


@dataclass
class Loop:
    """``out = formula`` for each element. All views have one shape, and ``formula`` calls the inputs {0}, {1}, ...

    With a ``reduce``, ``out`` has stride 0 along the axes that are folded. A ``statement`` is a whole line of C++ that
    may reach other elements through an address, and calls ``out`` {out}.
    """

    out: View
    formula: str
    inputs: list[View]
    reduce: str | None = None
    statement: bool = False

    @property
    def reads(self) -> list[View]:
        return self.inputs

    @property
    def writes(self) -> list[View]:
        return [self.out]


@dataclass
class Matmul:
    """``out = left @ right``."""

    out: View
    left: View
    right: View

    @property
    def reads(self) -> list[View]:
        return [self.left, self.right]

    @property
    def writes(self) -> list[View]:
        return [self.out]


@dataclass
class Fallback:
    """An operation that torch itself runs: a convolution or a random draw, say."""

    call: Call

    @property
    def reads(self) -> list[View]:
        return [View.of(tensor) for tensor in tensors_in((self.call.args, self.call.kwargs))]

    @property
    def writes(self) -> list[View]:
        named, name = self.call.named, self.call.op._schema.name
        changed = [named[each.name] for each in self.call.op._schema.arguments if each.is_write]
        if "batch_norm" in name:  # its schema does not own up to these
            changed += [named.get("running_mean"), named.get("running_var")]
        return [View.of(tensor) for tensor in tensors_in((self.call.results, changed))]


Step = Loop | Matmul | Fallback
