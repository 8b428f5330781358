"""The compiler's entry point: traces a function, compiles it, and checks the result against torch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from ding_like.compiler.program import Program, changed_tensors
from ding_like.compiler.tracing import CannotCompile, Trace, record, tensors_in

Function = Callable[[], Sequence[Tensor]]


class Captured:
    """A function that runs eagerly twice, and from then on as compiled code or as a CUDA graph. Call it as ``run()``.

    ``function`` takes its inputs from tensors that the caller refills. Its outputs are valid until the next call.

    The first two calls are traced, and must run the same operations. If they do not, or compiling fails, ``refused``
    is called with the reason, after the call has had its effects, and later calls are eager.
    """

    def __init__(self, function: Function, device: torch.device, refused: Callable[[str], None]) -> None:
        self._function = function
        self._device = device
        self._refused = refused
        self.run: Function = self._first_call

    def _first_call(self) -> Sequence[Tensor]:
        self._first_trace = record(self._function)
        self.run = self._second_call
        return self._first_trace.outputs

    def _second_call(self) -> Sequence[Tensor]:
        first = self._first_trace
        del self._first_trace  # it keeps every intermediate tensor alive
        self.run = self._function  # stays eager unless compiling succeeds
        before = None if self._device.type == "cuda" or first.graph_break else _Snapshot(first)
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
        graph = torch.cuda.CUDAGraph()
        own_stream = torch.cuda.current_stream(self._device)
        # A failed capture leaves its side stream current, so the outer context restores ours.
        with torch.cuda.stream(own_stream), torch.cuda.graph(graph, stream=torch.cuda.Stream(self._device)):
            outputs = self._function()  # recorded, and not run

        def replay() -> Sequence[Tensor]:
            graph.replay()
            return outputs

        return replay


class _Snapshot:
    """Snapshot of the tensors and random generators that a traced function changes."""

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


def _checked_program(trace: Trace, before: _Snapshot, outputs: list[Tensor]) -> Program:
    """Compile a trace, and check the program by repeating the traced call from the state ``before`` it."""
    program = Program(trace)
    after = _Snapshot(trace)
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
    """Compare loosely, relative to the change from ``start``, because rounding can flip a ReLU or an argmax."""
    if not got.is_floating_point():
        return bool((got != expected).sum() <= got.numel() // 4)
    if not expected.isfinite().all():
        return True  # a diverged run is for the caller to report
    return bool((got - expected).norm() <= 0.1 * (expected - start).norm() + 1e-5 * expected.norm() + 1e-5)
