"""The compiler's entry point: runs a function as compiled code for as long as that is known to equal torch."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from ding_like.compiler.comparison import Comparison, Snapshot, generators_of
from ding_like.compiler.guards import Guards, Reads
from ding_like.compiler.program import Program
from ding_like.compiler.tracing import Trace, check_tracing_works, record
from ding_like.utils.errors import CannotCompile
from ding_like.utils.log import log
from ding_like.utils.tensors import tensors_in

Function = Callable[[], Sequence[Tensor]]

# All of these are counts and not seconds, so that a seed fixes the result.
_FIRST_REPEAT = 16  # the call at which the comparison with torch is first repeated; the count doubles each time
_MOST_MISMATCHES = 3  # in a row
_CALLS_WORTH_COMPILING = 2000  # about as many as it takes to win back the time of compiling
_MOST_EARLY_CHANGES = 3  # of Python's state in a row, each sooner than that after the last


class _DependsOnPython(CannotCompile):
    """Raised for a function that uses Python state which no guard can watch."""


class Captured:
    """A function that runs eagerly twice, and from then on as compiled code or as a CUDA graph. Call it as ``run()``.

    ``function`` takes its inputs from tensors that the caller refills. Its outputs are valid until the next call.
    Call ``recheck`` whenever other code may have changed the Python state that it reads. It is then traced again.

    Every call has its effects once, whatever goes wrong. If the function cannot be compiled, ``refused`` is called
    with the reason, and later calls are eager. ``gave_up`` takes its place if the reason lies in Python's
    state, or shows only after compiling has worked.

    What the ``ignored`` functions read is the caller's to watch. The function must not read the ``changing`` objects.
    """

    def __init__(
        self,
        function: Function,
        device: torch.device,
        refused: Callable[[str], None],
        gave_up: Callable[[str], None] | None = None,
        *,
        name: str = "the function",
        ignored: Collection[Callable[..., object]] = (),
        changing: dict[str, object] | None = None,
    ) -> None:
        self._function = function
        self._device = device
        self._refused = refused
        self._gave_up = gave_up or refused
        self._name = name
        self._ignored = [each.__code__ for each in ignored]
        self._changing = changing
        self._next_call: Function = self._first_call
        self.latest = function  # what gave the latest call's results: the function, or its compiled code
        self._guards: Guards | None = None
        self._needs_recheck = False
        self._rechecks_thoroughly = False
        self._has_worked = False
        self._calls = 0  # since the last change of Python's state
        self._early_changes = 0

    @property
    def is_compiled(self) -> bool:
        return self._next_call == self._compiled_call

    def recheck(self, *, thoroughly: bool = True) -> None:
        """Have the guards tested before the next call: all, or only the few on the user's own objects."""
        self._needs_recheck = True
        self._rechecks_thoroughly |= thoroughly

    def skip(self) -> bool:
        """Count a call as made without making it, and say whether that is possible. Until it is compiled, it is not."""
        if self.is_compiled:
            self._calls += 1
            self._next_comparison = _next_comparison(self._calls)
        return self.is_compiled

    def run(self) -> Sequence[Tensor]:
        self.latest = self._function
        if self._needs_recheck:
            changed = self._guards and self._guards.changed(thoroughly=self._rechecks_thoroughly)
            self._needs_recheck = self._rechecks_thoroughly = False
            if changed:
                return self._call_after_change(changed)
        self._calls += 1
        return self._next_call()

    # The stages, in order.

    def _first_call(self) -> Sequence[Tensor]:
        try:
            check_tracing_works()
        except CannotCompile as error:
            outputs = self._function()
            self._stay_eager(str(error))
            return outputs
        self._reads = Reads()
        self._first_trace = self._traced_call()
        outputs = self._first_trace.outputs
        with self._eager_on_failure():
            self._guard(self._first_trace)
            self._comparison = Comparison(self._first_trace)
            self._next_call = self._second_call
            self.recheck()
        return outputs

    def _second_call(self) -> Sequence[Tensor]:
        before = self._comparison.snapshot()
        trace = self._traced_call()
        outputs = [output.clone() for output in trace.outputs]
        assert self._guards
        if changed := self._guards.changed():
            self._stay_eager(f"{self._name} itself changes {changed}", self._gave_up)
            return outputs
        with self._eager_on_failure():
            self._guard(trace)
            if not trace.same_as(self._first_trace):
                raise CannotCompile("two calls in a row did different things, so it depends on Python's state")
            del self._first_trace  # it keeps every intermediate tensor alive
            self._comparison = Comparison(trace)
            self._compiled = self._compile(trace)
            self._mismatches = 0
            self._compare(before, outputs)
        return outputs

    def _compared_call(self) -> Sequence[Tensor]:
        """A call whose results are torch's, and which compiled code then repeats."""
        assert self._guards
        if changed := self._guards.changed():
            return self._call_after_change(changed)
        before = self._comparison.snapshot()
        outputs = [output.clone() for output in self._function()]
        if changed := self._guards.changed():
            self._stay_eager(f"{self._name} itself changes {changed}", self._gave_up)
            return outputs
        with self._eager_on_failure():
            self._compare(before, outputs)
        return outputs

    def _compiled_call(self) -> Sequence[Tensor]:
        if self._calls >= self._next_comparison:
            return self._compared_call()
        self.latest = self._compiled
        return self._compiled()

    def _call_after_change(self, changed: str) -> Sequence[Tensor]:
        """An eager call, in which whatever is set up on first use gets that done before it is traced again."""
        self._early_changes = self._early_changes + 1 if self._calls < _CALLS_WORTH_COMPILING else 1
        self._calls = 0
        self._guards = None
        self._next_call = self._first_call
        if self._early_changes > _MOST_EARLY_CHANGES:
            self._stay_eager(f"{changed} keeps changing", self._gave_up)
        else:
            _report(f"Tracing {self._name} again, because {changed} has changed.")
        return self._function()

    # Their parts.

    def _traced_call(self) -> Trace:
        return record(self._function, self._reads.watching(self._ignored))

    def _guard(self, trace: Trace) -> None:
        if trace.graph_break:
            raise CannotCompile(trace.graph_break)
        self._guards = Guards(self._function, self._reads, self._changing)
        if reason := self._reads.side_effect or self._guards.unguardable:
            raise _DependsOnPython(reason)

    def _compile(self, trace: Trace) -> Function:
        if self._device.type == "cuda":
            graph = _cuda_graph(self._function, trace, self._device)
            _report(f"Captured {self._name} as a CUDA graph of {len(trace.calls)} operations.")
            return graph
        program = Program(trace)
        counts = Counter(f"{step.call.op} ({step.reason})" for step in program.fallbacks)
        listed = "".join(f"\n  {count} x {fallback}" for fallback, count in counts.items())
        _report(f"Compiled {self._name}. Of {len(trace.calls)} operations, {counts.total()} run in torch.{listed}")
        return program

    def _compare(self, before: Snapshot, outputs: Sequence[Tensor]) -> None:
        try:
            agrees = self._comparison.agrees(self._compiled, before, outputs)
        except CannotCompile as error:  # never raised on, since a run that is diverging can overflow in two ways
            self._stay_eager(str(error), self._gave_up)
            return
        if agrees:
            self._mismatches = 0
            self._has_worked = True
            self._next_comparison = _next_comparison(self._calls)
            self._next_call = self._compiled_call
            return
        self._mismatches += 1
        self._next_call = self._compared_call
        if self._mismatches == _MOST_MISMATCHES:
            raise CannotCompile("the compiled code gave other results than torch")

    @contextmanager
    def _eager_on_failure(self) -> Iterator[None]:
        try:
            yield
        except _DependsOnPython as error:
            self._stay_eager(str(error), self._gave_up)
        except CannotCompile as error:
            self._stay_eager(str(error))
        except Exception as error:  # torch has just run the same call, so the fault is the compiler's
            self._stay_eager(f"compiling failed with {error!r}")

    def _stay_eager(self, reason: str, notify: Callable[[str], None] | None = None) -> None:
        self._guards = None
        self._next_call = self._function
        for name in ("_first_trace", "_comparison", "_compiled"):  # they hold memory
            vars(self).pop(name, None)
        _report(f"All of {self._name} runs in torch, because {reason}.")
        (notify or (self._gave_up if self._has_worked else self._refused))(reason)


def _next_comparison(calls: int) -> int:
    return max(2 ** calls.bit_length(), _FIRST_REPEAT)


def _cuda_graph(function: Function, trace: Trace, device: torch.device) -> Function:
    for call in trace.calls:
        if any(tensor.is_cpu for tensor in tensors_in((call.args, call.kwargs, call.results))):
            raise CannotCompile(f"a CUDA graph cannot repeat {call.op}, which uses a tensor on the CPU")
    graph = torch.cuda.CUDAGraph()
    for generator in generators_of(trace):
        graph.register_generator_state(generator)
    own_stream = torch.cuda.current_stream(device)
    # A failed capture leaves its side stream current, so the outer context restores ours.
    with torch.cuda.stream(own_stream), torch.cuda.graph(graph, stream=torch.cuda.Stream(device)):
        outputs = function()  # recorded, and not run

    def replay() -> Sequence[Tensor]:
        graph.replay()
        return outputs

    return replay


def _report(message: str) -> None:
    if os.environ.get("DING_LIKE_COMPILE_REPORT", "0") not in ("", "0"):
        log.info(message)
