"""The comparison of compiled code with torch: both run one call from the same state, and must end alike."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Generator, Tensor

from ding_like.compiler.program import torch_step
from ding_like.compiler.steps import Fallback
from ding_like.compiler.tracing import Call, Trace, address
from ding_like.utils.errors import CannotCompile
from ding_like.utils.tensors import tensors_in

_OF_CHANGE = 2e-3  # a tensor may be off by this share of what the call has changed it by
_ROUNDING = 3e-7  # and by this share of itself, which is a few units in the last place of float32
_OF_NOISE = 10  # and by this many times what other rounding does to it in torch
_NOISY_REPLAYS = 2
# Operations whose results depend on the order of their additions, or on how a function is approximated.
_ROUNDED = ("mm", "addmm", "bmm", "convolution", "sum", "mean", "exp", "tanh", "sigmoid", "_softmax", "_log_softmax")


def generators_of(trace: Trace) -> list[Generator]:
    def generator(call: Call) -> Generator:
        device = call.results[0].device
        default = torch.cuda.default_generators[device.index] if device.type == "cuda" else torch.default_generator
        return call.named.get("generator") or default

    return [generator(call) for call in trace.calls if call.is_random]


def _changed_tensors(trace: Trace) -> list[Tensor]:
    """The buffers that the traced function overwrites but did not allocate, each as a flat tensor."""
    written = dict.fromkeys(view.buffer for call in trace.calls for view in Fallback(call).writes)
    found = {address(tensor): tensor for call in trace.calls for tensor in tensors_in((call.args, call.kwargs))}
    changed = (found[buffer] for buffer in written if buffer not in trace.made)
    return [tensor.new_empty(0).set_(tensor.untyped_storage()) for tensor in changed]


def _part_sizes(trace: Trace, changed: list[Tensor]) -> list[list[int]]:
    """How each flat tensor splits into the tensors that lie in it, such as the layers' weights.

    Tensors of one size split alike, so that an optimiser's moments are also compared layer by layer.
    """
    sizes = {address(tensor): len(tensor) for tensor in changed}
    edges: dict[int, set[int]] = defaultdict(set)
    for call in trace.calls:
        for view in tensors_in((call.args, call.kwargs)):
            if size := sizes.get(address(view)):
                first = int(view.storage_offset())
                last = first + sum((n - 1) * stride for n, stride in zip(view.shape, view.stride(), strict=True))
                edges[size].update(edge for edge in (first, last + 1) if 0 < edge < size)
    all_edges = (sorted({0, len(tensor), *edges[len(tensor)]}) for tensor in changed)
    return [[end - start for start, end in pairwise(each)] for each in all_edges]


class Snapshot:
    """The values of some tensors, and the states of some random generators."""

    def __init__(self, tensors: list[Tensor], generators: list[Generator]) -> None:
        self._tensors = tensors
        self._generators = generators
        self.values = [tensor.clone() for tensor in tensors]
        self.random_states = [generator.get_state() for generator in generators]

    def restore(self) -> None:
        for tensor, value in zip(self._tensors, self.values, strict=True):
            tensor.copy_(value)
        for generator, state in zip(self._generators, self.random_states, strict=True):
            generator.set_state(state)


class Comparison:
    """Compares the calls of a trace's compiled form with those of torch, tensor by tensor."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._changed = _changed_tensors(trace)
        self._generators = generators_of(trace)
        storages = {address(result): result.untyped_storage() for call in trace.calls for result in call.results}
        self._temporaries = [storages[buffer] for buffer in trace.made]
        # All results are joined into one vector, in which each tensor is a segment.
        sizes = [[output.numel()] for output in trace.outputs] + _part_sizes(trace, self._changed)
        tensors = zip((*trace.outputs, *self._changed), sizes, strict=True)
        self._is_float = torch.tensor([tensor.is_floating_point() for tensor, parts in tensors for _ in parts])
        self._sizes = torch.tensor([size for parts in sizes for size in parts], dtype=torch.int64)

    def snapshot(self) -> Snapshot:
        """Of all that a call changes."""
        return Snapshot(self._changed, self._generators)

    @torch.no_grad()
    def agrees(self, compiled: Callable[[], Sequence[Tensor]], before: Snapshot, outputs: Sequence[Tensor]) -> bool:
        """Repeat the call that torch has just made from the state ``before``. Torch's results then stand.

        A difference can be chance, since rounding can flip a ReLU or an argmax. One that cannot be chance raises.
        """
        after = self.snapshot()
        try:
            expected = _joined([*outputs, *after.values])
            self._spoil_temporaries()
            got = self._results(compiled, before)
            if not all(map(torch.equal, self.snapshot().random_states, after.random_states)):
                raise CannotCompile("the compiled code drew other random numbers than torch")
            if not _same_non_finite(got, expected):
                raise CannotCompile("the compiled code gave other results than torch, with NaN or infinity")
            errors = self._norms(got - expected)
            starts = _joined([*map(torch.zeros_like, outputs), *before.values])
            allowed = (_OF_CHANGE * self._norms(expected - starts) + _ROUNDING * self._norms(expected)) * self._is_float
            return bool((errors <= allowed).all() or (errors <= allowed + _OF_NOISE * self._noise(before)).all())
        finally:
            after.restore()

    def _spoil_temporaries(self) -> None:
        """Fill them with NaN, or the values that an earlier call has left would hide a missing step."""
        for memory in self._temporaries:
            memory.fill_(255)  # type: ignore[attr-defined]

    def _noise(self, before: Snapshot) -> Tensor:
        """How far rounding alone moves each result.

        That can be far. The gradient of a bias ahead of a batch norm is nothing but rounding, and Adam magnifies it.
        """
        steps = [(call, torch_step(call)) for call in self._trace.calls]
        generator = Generator().manual_seed(0)

        def replay(noise: float) -> Sequence[Tensor]:
            for call, step in steps:
                step()
                if noise and call.name in _ROUNDED and (result := call.results[0]).is_floating_point():
                    result *= 1 + noise * torch.randn(result.shape, generator=generator).to(result.device)
            return self._trace.outputs

        exact = self._results(lambda: replay(0), before)
        noisy = (self._results(lambda: replay(_ROUNDING), before) for _ in range(_NOISY_REPLAYS))
        return torch.stack([self._norms(results - exact) for results in noisy]).amax(0)

    def _results(self, function: Callable[[], Sequence[Tensor]], before: Snapshot) -> Tensor:
        before.restore()
        return _joined([*function(), *self._changed])

    def _norms(self, joined: Tensor) -> Tensor:
        """The Euclidean norm of each segment, over its finite elements."""
        if not len(joined):
            return joined
        return torch.segment_reduce(joined.nan_to_num(0, 0, 0).square(), "sum", lengths=self._sizes).sqrt()


def _joined(tensors: list[Tensor]) -> Tensor:
    return torch.cat([torch.zeros(0, dtype=torch.float64), *(tensor.flatten().cpu().double() for tensor in tensors)])


def _same_non_finite(got: Tensor, expected: Tensor) -> bool:
    return all(torch.equal(test(got), test(expected)) for test in (torch.isnan, torch.isposinf, torch.isneginf))
