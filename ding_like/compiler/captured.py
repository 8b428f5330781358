"""A function that runs eagerly twice, and from then on as compiled code or as a CUDA graph."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ding_like.compiler.program import Program, changed_tensors
from ding_like.compiler.tracing import CannotCompile, Trace, record, tensors_in

Function = Callable[[], Sequence[Tensor]]


class Captured:
    """``function`` takes its inputs from tensors that the caller refills. Outputs last until the next call.

    The first two calls are recorded, and must do the same. If they do not, or compiling fails, ``refused`` is told
    why, after the call has had its effects, and later calls are eager.
    """

    def __init__(self, function: Function, device: torch.device, refused: Callable[[str], None]) -> None:
        self._function, self._device, self._refused = function, device, refused
        self.run: Function = self._first

    def _first(self) -> Sequence[Tensor]:
        self._trace, self.run = record(self._function), self._second
        return self._trace.outputs

    def _second(self) -> Sequence[Tensor]:
        first, self.run = vars(self).pop("_trace"), self._function
        before = None if self._device.type == "cuda" or first.graph_break else _State(first)
        trace = record(self._function)
        outputs = [output.clone() for output in trace.outputs]
        try:
            if graph_break := first.graph_break or trace.graph_break:
                raise CannotCompile(graph_break)
            if not trace.same_as(first):
                raise CannotCompile("two calls in a row did different things, so it depends on Python's state")
            self.run = self._cuda_graph(trace) if before is None else _checked_program(trace, before, outputs)
        except CannotCompile as error:
            self._refused(str(error))
        except Exception as error:  # torch has just run the same call, so the fault is the compiler's
            self._refused(f"compiling failed with {error!r}")
        return outputs

    def _cuda_graph(self, trace: Trace) -> Function:
        for call in trace.calls:
            if any(tensor.is_cpu for tensor in tensors_in((call.args, call.kwargs, call.results))):
                raise CannotCompile(f"a CUDA graph cannot repeat {call.op}, which uses a tensor on the CPU")
        graph, own_stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream(self._device)
        # A failed capture does not leave its stream, so the outer context does.
        with torch.cuda.stream(own_stream), torch.cuda.graph(graph, stream=torch.cuda.Stream(self._device)):
            outputs = self._function()  # recorded, and not run

        def replay() -> Sequence[Tensor]:
            graph.replay()
            return outputs

        return replay


class _State:
    """A copy of all that a traced function changes."""

    def __init__(self, trace: Trace) -> None:
        self.tensors = changed_tensors(trace)
        self.values = [tensor.clone() for tensor in self.tensors]
        generators = [call.named.get("generator") or torch.default_generator for call in trace.calls if call.is_random]
        self._generators = [(generator, generator.get_state()) for generator in generators]

    def restore(self) -> None:
        for tensor, value in zip(self.tensors, self.values, strict=True):
            tensor.copy_(value)
        for generator, state in self._generators:
            generator.set_state(state)


def _checked_program(trace: Trace, before: _State, outputs: list[Tensor]) -> Program:
    """Repeats the last call with the program. That guards against whatever the trace or the compiler got wrong."""
    program, after = Program(trace), _State(trace)
    expected = [tensor.clone() for tensor in before.tensors]
    try:
        before.restore()
        results = [*program(), *before.tensors]
        starts = [*map(torch.zeros_like, outputs), *before.values]
        if not all(map(_agree, results, [*outputs, *expected], starts)):
            raise CannotCompile("the compiled code gave other results than torch")
    finally:
        after.restore()
    return program


def _agree(got: Tensor, expected: Tensor, start: Tensor) -> bool:
    """Loosely, since rounding can tip a ReLU or an argmax. A diverged run is for the caller to report."""
    if not got.is_floating_point():
        return bool((got != expected).sum() <= got.numel() // 4)
    if not expected.isfinite().all():
        return True
    return bool((got - expected).norm() <= 0.1 * (expected - start).norm() + 1e-5 * expected.norm() + 1e-5)
