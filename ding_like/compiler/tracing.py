"""Tracing: records the ATen operations that a function runs, with the actual tensors that they read and write."""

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
    """Raised when a function cannot be compiled and has to run eagerly. The message says why."""


def address(tensor: Tensor) -> int:
    """The address of a tensor's storage. It identifies a buffer, since all views of one buffer share it."""
    return tensor.untyped_storage().data_ptr()


def map_tensors(value: Any, change: Callable[[Tensor], Any]) -> Any:
    return map_aggregate(value, lambda item: change(item) if isinstance(item, Tensor) else item)


def tensors_in(value: Any) -> list[Tensor]:
    found: list[Tensor] = []
    map_tensors(value, found.append)
    return found


@dataclass
class Call:
    """One recorded ATen operation, with its arguments and results."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Tensor]

    @property
    def schema(self) -> Any:
        return self.op._schema  # noqa: SLF001

    @property
    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.op.tags

    @property
    def named(self) -> dict[str, Any]:
        """Every argument, by its name in the operation's schema."""
        arguments = self.schema.arguments
        defaults = {argument.name: argument.default_value for argument in arguments}
        positional = dict(zip((argument.name for argument in arguments), self.args, strict=False))
        return defaults | positional | self.kwargs


@dataclass
class Trace:
    """The operations recorded during one call of a function.

    Operations that only make views are left out, because the tensors' offsets and strides carry the same information.
    """

    calls: list[Call] = field(default_factory=list)
    outputs: Sequence[Tensor] = ()
    made: dict[int, int] = field(default_factory=dict)  # address -> serial number, of buffers the function allocated
    constants: dict[int, bytes] = field(default_factory=dict)  # address -> contents, of tensors made from Python data
    graph_break: str | None = None  # why a replay would not do what the function does

    def same_as(self, other: "Trace") -> bool:
        return self.signature() == other.signature()

    def signature(self) -> list[Any]:
        """The operations and their arguments, in a form that does not depend on where temporaries were allocated."""

        def place(tensor: Tensor) -> tuple[Any, ...]:
            buffer = self.made.get(address(tensor), self.constants.get(address(tensor), address(tensor)))
            return buffer, tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype

        def plain(value: Any) -> Any:
            # Generators are compared by their C pointer, because each access makes a new Python object.
            return place(value) if isinstance(value, Tensor) else getattr(value, "_cdata", value)

        return [(call.op, map_aggregate((call.args, call.kwargs), plain)) for call in self.calls]


class _Recorder(TorchDispatchMode):
    """Dispatch mode that appends each ATen operation to a trace, and notes graph breaks."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self._output_refs: list[weakref.ref[Tensor]] = []

    def still_held(self) -> set[int]:
        """The buffers that the function allocated and that something other than the trace still refers to."""
        tensors = (ref() for ref in self._output_refs)
        return {address(tensor) for tensor in tensors if tensor is not None} & self.trace.made.keys()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports Dynamo, which takes seconds, to shield this class from it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        trace = self.trace
        result = op(*args, **(kwargs or {}))
        inputs = tensors_in((args, kwargs))
        outputs = tensors_in(result)
        self._output_refs += map(weakref.ref, outputs)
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
        # Detached aliases freeze the current shape and strides, and keep the buffers alive so no address is reused.
        self.trace.calls.append(Call(op, *map_tensors((args, kwargs or {}, results), Tensor.detach)))


_PLAIN = (Tensor, torch.nn.Parameter)


def _writes(op: Any, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
    """Whether an operation does more than make views."""
    in_place = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags  # noqa: SLF001
    return in_place or not set(map(address, outputs)) <= set(map(address, inputs))


def _depends_on_values(op: Any, args: Any) -> bool:
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


class _ValueReadDetector(TorchFunctionMode):
    """Function mode that notes a graph break when Python reads a tensor without an ATen operation, as in ``numpy``."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.data_ptr, Tensor.__repr__):
            self.trace.graph_break = f"it reads the values of a tensor, in {function.__name__}()"
        return function(*args, **(kwargs or {}))


def _non_torch_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


def record(function: Callable[[], Sequence[Tensor]]) -> Trace:
    """Trace one call of ``function``. The call has all its usual effects, even if it cannot be replayed."""
    trace = Trace()
    random_state = _non_torch_random_state()
    with _ValueReadDetector(trace), _Recorder(trace) as recorder:
        trace.outputs = function()
    if random_state != _non_torch_random_state():
        trace.graph_break = "it draws from Python's or NumPy's random numbers"
    if trace.graph_break is not None:
        return trace
    returned = set(map(address, trace.outputs))
    if not recorder.still_held() <= returned:
        gc.collect()  # a reference cycle may be all that holds the tensor
        if not recorder.still_held() <= returned:
            trace.graph_break = "it keeps a new tensor for later, which compiled code can do only in place"
    return trace
