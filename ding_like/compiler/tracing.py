"""Tracing: records the ATen operations that a function runs, with the actual tensors that they read and write."""

import functools
import gc
import pickle
import random
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import TorchDispatchMode

from ding_like.compiler.torch_functions import FunctionWatcher
from ding_like.utils.errors import CannotCompile
from ding_like.utils.tensors import map_tensors, tensors_in

aten = torch.ops.aten


def address(tensor: Tensor) -> int:
    """The address of a tensor's storage. It identifies a buffer, since all views of one buffer share it."""
    return tensor.untyped_storage().data_ptr()


@dataclass
class Call:
    """One recorded ATen operation, with its arguments and results."""

    op: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    results: list[Tensor]
    grad_enabled: bool

    @property
    def schema(self) -> Any:
        return self.op._schema  # noqa: SLF001

    @property
    def name(self) -> str:
        """The same for an operation and its in-place form."""
        return self.schema.name.removeprefix("aten::").removesuffix("_")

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
    constants: dict[int, Tensor] = field(default_factory=dict)  # address -> contents, of tensors made from Python data
    graph_break: str | None = None  # why a replay would not do what the function does

    def same_as(self, other: "Trace") -> bool:
        return self.signature() == other.signature()

    def note_break(self, reason: str) -> None:
        self.graph_break = self.graph_break or reason

    def signature(self) -> list[Any]:
        """The operations and their arguments, in a form that does not depend on where temporaries were allocated."""
        contents = {buffer: _contents(constant) for buffer, constant in self.constants.items()}

        def place(tensor: Tensor) -> tuple[Any, ...]:
            buffer = self.made.get(address(tensor), contents.get(address(tensor), address(tensor)))
            return buffer, tensor.storage_offset(), tuple(tensor.shape), tensor.stride(), tensor.dtype

        def plain(value: Any) -> Any:
            if isinstance(value, float):
                return repr(value)  # so that NaN equals NaN
            # Generators are compared by their C pointer, because each access makes a new Python object.
            return place(value) if isinstance(value, Tensor) else getattr(value, "_cdata", value)

        return [(call.op, map_aggregate((call.args, call.kwargs), plain)) for call in self.calls]


class _Recorder(TorchDispatchMode):
    """Dispatch mode that appends each ATen operation to a trace, and notes graph breaks."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace
        self._arrays: list[Tensor] = []  # kept, so that no address is reused
        self._output_refs: list[weakref.ref[Tensor]] = []

    def still_held(self) -> set[int]:
        """The buffers that the function allocated and that something other than the trace still refers to."""
        tensors = (ref() for ref in self._output_refs)
        return {address(tensor) for tensor in tensors if tensor is not None} & self.trace.made.keys()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports Dynamo, which takes seconds, to shield this class from it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        try:
            if not self.trace.graph_break:
                self._note(op, args, kwargs, result)
        except Exception as error:  # the call itself must go on
            self.trace.note_break(f"tracing {op} failed with {error!r}")
        return result

    def _note(self, op: Any, args: Any, kwargs: Any, result: Any) -> None:
        trace = self.trace
        inputs = tensors_in((args, kwargs))
        outputs = tensors_in(result)
        self._output_refs += map(weakref.ref, outputs)
        if op.namespace == "profiler":
            return
        if op.namespace != "aten":
            trace.note_break(f"it uses {op}, which is not one of torch's own operations")
        elif _depends_on_values(op, args, result):
            trace.note_break(f"it reads the values of a tensor, in {op}")
        elif kind := next(filter(None, map(_unsupported_kind, inputs + outputs)), None):
            trace.note_break(f"it uses {kind}, in {op}")
        elif op is aten.lift_fresh.default and not result.untyped_storage().resizable():
            # The memory is a NumPy array's, and so must not serve as a temporary.
            trace.constants[address(result)] = result.clone()
            self._arrays.append(result)
        elif op._schema.is_mutable and trace.constants.keys() & map(address, outputs):  # noqa: SLF001
            trace.note_break(f"it writes into a NumPy array, in {op}")
        elif op is aten.lift_fresh.default:
            # The function may go on to change this tensor, so each replay starts from a copy.
            constant = result.clone()
            trace.constants[address(constant)] = constant
            self._record(aten.clone.default, (constant,), {}, [result])
        elif result is None or _writes(op, inputs, outputs):  # an operation without a result may be an assertion
            self._record(op, args, kwargs, outputs)

    def _record(self, op: Any, args: Any, kwargs: Any, results: list[Tensor]) -> None:
        known = {address(tensor) for tensor in tensors_in((args, kwargs))}
        for buffer in (address(tensor) for tensor in results if address(tensor) not in known):
            self.trace.made.setdefault(buffer, len(self.trace.made))
        # Detached aliases freeze the current shape and strides, and keep the buffers alive so no address is reused.
        args, kwargs, results = map_tensors((args, kwargs or {}, results), Tensor.detach)
        self.trace.calls.append(Call(op, args, kwargs, results, torch.is_grad_enabled()))


def _contents(tensor: Tensor) -> bytes:
    return tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()


def _unsupported_kind(tensor: Tensor) -> str | None:
    """What a tensor is, if its memory and strides do not say all about it."""
    if type(tensor) not in (Tensor, torch.nn.Parameter):
        return "a tensor subclass"
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        return "a sparse, nested or quantised tensor"
    return "a complex tensor" if tensor.is_complex() or tensor.is_neg() else None


def _writes(op: Any, inputs: list[Tensor], outputs: list[Tensor]) -> bool:
    """Whether an operation does more than make views."""
    in_place = op._schema.is_mutable and torch.Tag.inplace_view not in op.tags  # noqa: SLF001
    return in_place or not set(map(address, outputs)) <= set(map(address, inputs))


# Operations that give Python a number, but work it out from shapes alone.
_FROM_SHAPES = ("is_same_size", "is_set_to", "is_pinned", "_fused_sdp_choice", "_has_same_storage_numel")


def _depends_on_values(op: Any, args: Any, result: Any) -> bool:
    """Whether the values of an operation's inputs reach Python, as a number or as the shape of a result."""
    if op is aten.index.Tensor:
        return any(index is not None and index.dtype in (torch.bool, torch.uint8) for index in args[1])
    if isinstance(result, int | float):
        return op.overloadpacket.__name__ not in _FROM_SHAPES
    return torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags


@contextmanager
def _as_if_untraced() -> Iterator[None]:
    """Keep tracing from changing what runs, and keep other code out of the trace."""
    # Transformer layers leave their fused kernels, which treat masked rows differently, if they see a function mode.
    has_torch_function = torch.overrides.has_torch_function
    torch.overrides.has_torch_function = lambda _: False  # type: ignore[assignment]
    collects_garbage = gc.isenabled()
    gc.disable()
    try:
        with torch.autograd.set_multithreading_enabled(False):  # a GPU's backward pass has a thread of its own
            yield
    finally:
        torch.overrides.has_torch_function = has_torch_function
        if collects_garbage:
            gc.enable()


def _non_torch_random_state() -> bytes:
    return pickle.dumps((random.getstate(), np.random.get_state(legacy=False)))


def record(function: Callable[[], Sequence[Tensor]], scope: AbstractContextManager[Any] | None = None) -> Trace:
    """Trace one call of ``function``, made in ``scope``. It has its usual effects, even if it cannot be replayed."""
    trace = Trace()
    random_state = _non_torch_random_state()
    with _as_if_untraced(), FunctionWatcher(trace.note_break), _Recorder(trace) as recorder, scope or nullcontext():
        trace.outputs = function()
    if random_state != _non_torch_random_state():
        trace.note_break("it draws from Python's or NumPy's random numbers")
    if trace.graph_break is not None:
        return trace
    returned = set(map(address, trace.outputs))
    if not recorder.still_held() <= returned:
        gc.collect()  # a reference cycle may be all that holds the tensor
        if not recorder.still_held() <= returned:
            trace.note_break("it keeps a new tensor for later, which compiled code can do only in place")
    return trace


@functools.cache
def check_tracing_works() -> None:
    """Tracing uses private parts of torch. Try them on a function of no importance before one that has effects."""
    x = torch.ones(2, requires_grad=True)
    try:
        with torch.enable_grad():
            trace = record(lambda: torch.autograd.grad(x.tanh().sum(), x))
        if trace.graph_break or not {"tanh", "tanh_backward"} <= {call.name for call in trace.calls}:
            raise CannotCompile(trace.graph_break or "operations are missing from a trace")
        if not (record(lambda: [x * x[0].item()]).graph_break and record(lambda: [x * x.tolist()[0]]).graph_break):
            raise CannotCompile("reads of values go unseen")
    except Exception as error:
        raise CannotCompile(f"tracing does not work with torch {torch.__version__} ({error})") from error
