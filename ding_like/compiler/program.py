"""A trace as native code, bound to the tensors that the traced function used."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from itertools import compress, groupby
from typing import Any

import torch
from torch import Tensor

from ding_like.compiler.codegen import Source
from ding_like.compiler.lowering import Lowering
from ding_like.compiler.schedule import fused, in_registers, needed, shared_memory
from ding_like.compiler.steps import Fallback
from ding_like.compiler.toolchain import build
from ding_like.compiler.tracing import Call, Trace, address, map_tensors, tensors_in

# The same numbers as these operations give, at a quarter of the cost of calling them.
_DRAWS = {"aten::rand": Tensor.uniform_, "aten::randn": Tensor.normal_}


class Program:
    """Works in place on the weights, moments and whatever else the function reached, so it holds no value that
    could go stale. Each call gives the same ``outputs``, filled anew.
    """

    def __init__(self, trace: Trace) -> None:
        lowered, self.outputs = Lowering(trace), trace.outputs
        temporary = lowered.temporary - {address(tensor) for tensor in trace.outputs}
        groups = fused(needed(lowered.steps, temporary))
        registers = in_registers(groups, temporary)
        host = shared_memory(groups, {buffer: lowered.buffers[buffer].nbytes() for buffer in temporary - registers})
        slots: dict[int, int] = {}

        def moved(tensor: Tensor) -> Tensor:
            storage = lowered.buffers[host.get(address(tensor), address(tensor))]
            return tensor.new_empty(0).set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())

        source = Source(lambda buffer: slots.setdefault(host.get(buffer, buffer), len(slots) + 1), registers)
        parts: list[Any] = []
        for in_torch, run in groupby(groups, lambda group: isinstance(group[0], Fallback)):
            if in_torch:
                parts += [_torch_part(step.call, moved) for (step,) in run if isinstance(step, Fallback)]
            else:
                parts.append(source.add(list(run)))

        library, product = build(source.text()), build(files(__package__).joinpath("product.cpp").read_text("utf-8"))
        # Filled with NaN, or the traced call's results would hide a step that is missing.
        for buffer in trace.made.keys() & lowered.buffers.keys():
            torch.empty(0, dtype=torch.uint8).set_(lowered.buffers[buffer]).fill_(255)
        self._alive = [lowered.buffers[buffer] for buffer in slots]
        table = (ctypes.c_void_p * (len(slots) + 1))(ctypes.cast(product.product, ctypes.c_void_p), *slots)
        native = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)
        self._parts = [partial(native((part, library)), table) if isinstance(part, str) else part for part in parts]

    def __call__(self) -> Sequence[Tensor]:
        for part in self._parts:
            if part():
                raise IndexError("An index is out of range, in a gather, scatter or index_select of compiled code.")
        return self.outputs


def _torch_part(call: Call, moved: Callable[[Tensor], Tensor]) -> Callable[[], None]:
    args, kwargs, results = map_tensors((call.args, call.kwargs, call.results), moved)
    op, generator = call.op, call.named.get("generator")
    inputs = set(map(address, tensors_in((call.args, call.kwargs))))
    is_new = [address(result) not in inputs for result in call.results]  # the others are written in place
    fill: Any = _DRAWS.get(op._schema.name)

    def draw() -> None:
        fill(results[0], generator=generator)

    def run() -> None:
        fresh = op(*args, **kwargs)
        values = [fresh] if isinstance(fresh, Tensor) else tensors_in(fresh)
        for result, value in compress(zip(results, values, strict=True), is_new):
            result.copy_(value)

    return draw if fill else run


def changed_tensors(trace: Trace) -> list[Tensor]:
    """What the function overwrites, other than tensors of its own making."""
    written = {view.buffer for call in trace.calls for view in Fallback(call).writes} - trace.made.keys()
    found = {address(tensor): tensor for call in trace.calls for tensor in tensors_in((call.args, call.kwargs))}
    return [torch.empty(0, dtype=found[buffer].dtype).set_(found[buffer].untyped_storage()) for buffer in written]
