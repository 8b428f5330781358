"""The compiler's intermediate representation: loops, calls of shared routines, and fallbacks to torch."""

import math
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

    def is_apart_from(self, other: "View") -> bool:
        """Whether two views of one buffer are known to take other columns of its rows, as a GRU's gates do."""
        if self[2:] != other[2:]:
            return False
        width = 1 + sum(size - 1 for size, stride in zip(self.shape, self.strides, strict=True) if stride == 1)
        distance = abs(self.offset - other.offset)
        pitch = math.gcd(*(stride for stride in self.strides if stride != 1))  # every row starts on a multiple of it
        return width <= distance % pitch <= pitch - width if pitch else width <= distance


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
class PatchMatmul:
    """``out = patches @ right``, where ``patches[i, k]`` is at the offset ``rows[i] + columns[k]`` in ``image``."""

    out: View
    image: View
    rows: View
    columns: View
    right: View

    @property
    def reads(self) -> list[View]:
        return [self.image, self.rows, self.columns, self.right]

    @property
    def writes(self) -> list[View]:
        return [self.out]


@dataclass
class Transpose:
    """A copy of dense matrices that lie column by column in ``source``, and row by row in ``out``."""

    out: View
    source: View
    sizes: tuple[int, int, int]  # the number of matrices, their rows and their columns

    @property
    def reads(self) -> list[View]:
        return [self.source]

    @property
    def writes(self) -> list[View]:
        return [self.out]


@dataclass
class Fallback:
    """An operation that is left to torch, such as a sort or a random draw.

    With ``only_if``, earlier steps have computed it, and torch does so again only when that one number is not zero.
    """

    call: Call
    reason: str = ""
    only_if: Tensor | None = None

    @property
    def reads(self) -> list[View]:
        kept = [] if self.only_if is None else [self.only_if, self.call.results]
        return [View.of(tensor) for tensor in tensors_in((self.call.args, self.call.kwargs, kept))]

    @property
    def writes(self) -> list[View]:
        named = self.call.named
        schema = self.call.schema
        changed = [named[argument.name] for argument in schema.arguments if argument.is_write]
        if "batch_norm" in schema.name:  # it updates the running statistics, though its schema does not say so
            changed += [named.get("running_mean"), named.get("running_var")]
        return [View.of(tensor) for tensor in tensors_in((self.call.results, changed))]


Step = Loop | Matmul | PatchMatmul | Transpose | Fallback
