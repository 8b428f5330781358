"""Records the ATen operations that a function runs, with the very tensors that they read and write."""

import gc
import pickle
import random
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from ding_like.utils.errors import RunError

aten = torch.ops.aten


class CannotCompile(RunError):
    """A function that has to run eagerly, and why."""


def address(tensor: Tensor) -> int:
    """Names the buffer of which a tensor is a view."""
    return tensor.untyped_storage().data_ptr()


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return map_aggregate(value, lambda item: change(item) if isinstance(item, Tensor) else item)


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found


@dataclass
class Call:
    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Tensor]

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.op.tags

    @property
    def named(self) -> dict[str, Any]:
        """Every argument, by its name in the operation's schema."""
        schema = self.op._schema.arguments
        given = dict(zip((argument.name for argument in schema), self.args, strict=False))
        return {argument.name: argument.default_value for argument in schema} | given | self.kwargs


@dataclass
class Trace:
    """Operations that only make views are left out: the tensors' offsets and strides say the same."""

    calls: list[Call] = field(default_factory=list)
    outputs: Sequence[Tensor] = ()
    made: dict[int, int] = field(default_factory=dict)  # the buffers that the function allocated, numbered
    constants: dict[int, bytes] = field(default_factory=dict)  # those that it filled from Python's numbers
    graph_break: str | None = None  # why a replay would not do what the function does

    def same_as(self, other: "Trace") -> bool:
        return self._signature() == other._signature()

    def _signature(self) -> list[Any]:
        def place(tensor: Tensor) -> tuple[Any, ...]:
            buffer = self.made.get(address(tensor), self.constants.get(address(tensor), address(tensor)))
            return buffer, tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype

        def plain(value: Any) -> Any:  # each look at a generator makes a new Python object
            return place(value) if isinstance(value, Tensor) else getattr(value, "_cdata", value)

        return [(call.op, map_aggregate((call.args, call.kwargs), plain)) for call in self.calls]


class _Recorder(TorchDispatchMode):
    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self._handed_out: list[weakref.ref[Tensor]] = []

    def still_held(self) -> set[int]:
        """The buffers of the function's making that someone other than the trace refers to."""
        return {address(tensor) for ref in self._handed_out if (tensor := ref()) is not None} & self.trace.made.keys()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports Dynamo, which takes seconds, to shield this class from it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, trace = op(*args, **(kwargs or {})), self.trace
        inputs, outputs = tensors_in((args, kwargs)), tensors_in(result)
        self._handed_out += map(weakref.ref, outputs)
        if _depends_on_values(op, args):
            trace.graph_break = f"it reads the values of a tensor, in {op}"
        elif any(tensor.layout != torch.strided or type(tensor) not in _PLAIN for tensor in inputs + outputs):
            trace.graph_break = f"it uses a sparse tensor or a tensor subclass, in {op}"
        elif op is aten.lift_fresh.default:
            # The function may go on to change this tensor, so each replay starts from a copy.
            constant = result.clone()
            trace.constants[address(constant)] = bytes(constant.cpu().untyped_storage())
            self._record(aten.clone.default, (constant,), {}, [result])
        elif _writes(op, inputs, outputs):
            self._record(op, args, kwargs, outputs)
        return result

    def _record(self, op: Any, args: Any, kwargs: Any, results: list[Tensor]) -> None:
        known = {address(tensor) for tensor in tensors_in((args, kwargs))}
        for buffer in (address(tensor) for tensor in results if address(tensor) not in known):
            self.trace.made.setdefault(buffer, len(self.trace.made))
        # Aliases keep today's shape and strides, and keep any address from being used twice.
        self.trace.calls.append(Call(op, *map_tensors((args, kwargs or {}, results), Tensor.detach)))


_PLAIN = (Tensor, torch.nn.Parameter)


def _writes(op: Any, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
    """Whether an operation does more than make views."""
    in_place = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags
    return in_place or not set(map(address, outputs)) <= set(map(address, inputs))


def _depends_on_values(op: Any, args: Any) -> bool:
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


class _Exits(TorchFunctionMode):
    """Notices the ways of reading a tensor that involve no ATen operation."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.data_ptr, Tensor.__repr__):
            self.trace.graph_break = f"it reads the values of a tensor, in {function.__name__}()"
        return function(*args, **(kwargs or {}))


def _other_randomness() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


def record(function: Callable[[], Sequence[Tensor]]) -> Trace:
    """Calls ``function`` once. It has all its usual effects, also if it cannot be replayed."""
    trace, randomness = Trace(), _other_randomness()
    with _Exits(trace), _Recorder(trace) as recorder:
        trace.outputs = function()
    if randomness != _other_randomness():
        trace.graph_break = "it draws from Python's or NumPy's random numbers"
    if trace.graph_break is None and not recorder.still_held() <= (returned := set(map(address, trace.outputs))):
        gc.collect()
        if not recorder.still_held() <= returned:
            trace.graph_break = "it keeps a new tensor for later, which compiled code can do only in place"
    return trace
