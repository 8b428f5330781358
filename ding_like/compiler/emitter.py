"""The building blocks of the lowering rules: temporary buffers, and the steps that fill them."""

import math
from collections.abc import Sequence
from string import Formatter
from typing import Any

import torch
from torch import Tensor

from ding_like.compiler.steps import Fallback, Loop, Matmul, Step, Transpose, View
from ding_like.compiler.tracing import Call, address

_SHORTEST_TRANSPOSED_SIDE = 16  # the lanes of the widest vectors, which transpose.cpp needs on each side


class Emitter:
    """Collects ``steps`` and the ``buffers`` that they use. Those in ``temporary`` hold nothing between calls."""

    call: Call  # the operation that is being lowered

    def __init__(self, temporary: set[int]) -> None:
        self.steps: list[Step] = []
        self.buffers: dict[int, torch.UntypedStorage] = {}
        self.temporary = temporary

    def register(self, *tensors: Tensor) -> None:
        self.buffers.update({address(tensor): tensor.untyped_storage() for tensor in tensors})

    def constant(self, tensor: Tensor) -> Tensor:
        """Keep a tensor, with its values, for steps to read."""
        self.register(tensor)
        return tensor

    def new(self, shape: Sequence[int], like: Tensor | None = None, dtype: torch.dtype = torch.float32) -> Tensor:
        """Allocate a temporary buffer. Its axes lie in memory in their own order, or in that of ``like``."""
        order = range(len(shape)) if like is None else _memory_order(like)
        tensor = torch.empty_permuted(list(shape), list(order), dtype=dtype)
        self.register(tensor)
        self.temporary.add(address(tensor))
        return tensor

    def matmul(self, out: Tensor, left: Tensor, right: Tensor) -> Tensor:
        self.steps.append(Matmul(View.of(out), View.of(left), View.of(right)))
        return out

    def each(self, out: Tensor, formula: str, /, **values: Any) -> Tensor:
        """Emit the elementwise loop ``out = formula``. ``values`` fill the formula's placeholders."""
        for name in _placeholders(formula):
            if sizes := _transposition(out, values[name]):
                is_copy = formula == f"{{{name}}}"
                moved = out if is_copy else self.new(out.shape, like=out)
                self.steps.append(Transpose(View.of(moved), View.of(values[name]), sizes))
                if is_copy:
                    return out
                values[name] = moved
        self.loop(out, formula, values)
        return out

    def reduce(self, how: str, shape: Sequence[int], out: Tensor, formula: str, /, **values: Any) -> Tensor:
        """Emit a reduction of ``formula``, which has this ``shape``, along the axes where ``out`` has size 1."""
        self.loop(out.expand(list(shape)), formula, values, reduce=how)
        return out

    def repeat_in_torch_unless_finite(self, x: Tensor) -> None:
        """Have torch compute the current operation again whenever ``x`` holds an infinity or a NaN.

        It is for operations whose results in torch then depend on the CPU or on the sizes.
        """
        zero_if_finite = self.reduce("sum", x.shape, self.new([1] * x.dim()), "{x} - {x}", x=x)
        self.steps.append(Fallback(self.call, only_if=zero_if_finite))

    def loop(self, out: Tensor, formula: str, values: dict[str, Any], **kind: Any) -> None:
        """Emit a ``Loop`` of any ``kind``, over the tensors as they lie."""
        inputs: list[View] = []
        words = {"out": "{out}"}
        for name in _placeholders(formula):
            if isinstance(values[name], Tensor):
                words[name] = f"{{{len(inputs)}}}"
                inputs.append(View.of(values[name].expand(out.shape)))
            else:
                words[name] = _literal(values[name])
        self.steps.append(Loop(View.of(out), formula.format(**words), inputs, **kind))


def _placeholders(formula: str) -> list[str]:
    return list(dict.fromkeys(name for _, name, _, _ in Formatter().parse(formula) if name and name != "out"))


def _literal(value: float | None) -> str:
    if value is None or isinstance(value, int):
        return "nullptr" if value is None else f"({int(value)})"
    return f"({value!r}f)" if math.isfinite(value) else f"({repr(value).upper()})"


def _memory_order(x: Tensor) -> list[int]:
    """The axes of a tensor, outermost first."""
    strides = x.stride()
    return sorted(range(x.dim()), key=lambda axis: -strides[axis])


def _transposition(out: Tensor, x: Any) -> tuple[int, int, int] | None:
    """The sizes of a ``Transpose`` from the layout of ``x`` to that of ``out``, if there is one.

    That is so between images with their channels first and last.
    """
    if not isinstance(x, Tensor) or x.shape != out.shape or x.stride() == out.stride():
        return None
    if x.dtype != torch.float32 or out.dtype != torch.float32:
        return None
    order = _memory_order(out)
    out, x = out.permute(order).squeeze(), x.permute(order).squeeze()
    if not out.is_contiguous():
        return None
    axes = list(range(out.dim()))
    for rows in axes:  # the first of the axes that count a matrix's rows, and then its columns
        for columns in axes[rows + 1 :]:
            if x.permute(axes[:rows] + axes[columns:] + axes[rows:columns]).is_contiguous():
                sizes = math.prod(x.shape[:rows]), math.prod(x.shape[rows:columns]), math.prod(x.shape[columns:])
                return sizes if min(sizes[1:]) >= _SHORTEST_TRANSPOSED_SIDE else None
    return None
