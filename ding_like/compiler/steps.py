"""The compiler's intermediate representation: loops, matrix multiplications and fallbacks to torch."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ding_like.compiler.tracing import Call, address
from ding_like.utils.tensors import tensors_in


class View(NamedTuple):
    """A strided view of a buffer: a tensor's place in memory, without its values."""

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
    """An elementwise loop or a reduction: ``out = formula`` for each element.

    All views have one shape, and ``formula`` refers to the inputs as {0}, {1}, ... With ``reduce``, ``out`` has
    stride 0 along the reduced axes. With ``statement``, the formula is a whole line of C++ that may reach other
    elements through a pointer, and refers to ``out`` as {out}.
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
    """A matrix multiplication: ``out = left @ right``."""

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
    """An operation that is left to torch, such as a convolution or a random draw."""

    call: Call
    reason: str = ""

    @property
    def reads(self) -> list[View]:
        return [View.of(tensor) for tensor in tensors_in((self.call.args, self.call.kwargs))]

    @property
    def writes(self) -> list[View]:
        named = self.call.named
        schema = self.call.schema
        changed = [named[argument.name] for argument in schema.arguments if argument.is_write]
        if "batch_norm" in schema.name:  # it updates the running statistics, though its schema does not say so
            changed += [named.get("running_mean"), named.get("running_var")]
        return [View.of(tensor) for tensor in tensors_in((self.call.results, changed))]


Step = Loop | Matmul | Fallback
