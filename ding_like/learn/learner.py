"""Runs a policy's gradient steps and sums their metrics on the device."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ding_like.data.batch import Batch
from ding_like.learn.compilation import UPDATES_BEFORE_COMPILING, Compilation


class Learner:
    """``gather`` turns the argument of ``step`` into stored rows: replay indices into transitions, say."""

    def __init__(self, policy: Any, gather: Callable[[Batch], Batch] = Batch) -> None:
        self.policy, self._gather = policy, gather
        self.compilation = Compilation(policy)
        self._drawn = Batch()  # where compiled updates find their argument
        self._updates: dict[bool, Callable[[], Sequence[Tensor]]] = {}
        # For each phase: its metrics' names, their sums, and the number of steps in those.
        self._names: dict[bool, list[str]] = {}
        self._sums = {phase: torch.zeros(len(policy.metrics), device=policy.device) for phase in (False, True)}
        self._steps = {False: 0, True: 0}

    def step(self, drawn: Batch) -> Tensor | None:
        """One gradient step; all must have one batch size. Returns each row's TD error where the algorithm has one."""
        policy = self.policy
        if policy.noise_per_row and "noise" not in drawn:
            shape = (len(next(iter(drawn.values()))), *policy.noise_per_row)
            drawn["noise"] = torch.randn(shape, generator=policy.generator, device=policy.device)
        phase = policy.phase
        self._steps[phase] += 1
        outputs = self._compiled(drawn, phase) if self.compilation.wanted else self._update(drawn)
        policy.counters.train_iter += 1
        policy.after_update()
        return outputs[0] if outputs else None

    def _compiled(self, drawn: Batch, phase: bool) -> Sequence[Tensor]:
        if not self._drawn:
            self._drawn.update({name: column.clone() for name, column in drawn.items()})
            update = partial(self._update, self._drawn)
            self._updates = {each: self.compilation.of(update, UPDATES_BEFORE_COMPILING) for each in (False, True)}
        for name, column in self._drawn.items():
            column.copy_(drawn[name])
        return self._updates[phase]()

    def _update(self, drawn: Batch) -> list[Tensor]:
        policy = self.policy
        metrics = policy.update(policy.encode(Batch(drawn, **self._gather(drawn))))
        td_error = metrics.pop("td_error", None)
        self._names[policy.phase] = list(metrics)
        with torch.no_grad():
            self._sums[policy.phase][: len(metrics)].add_(torch.stack(list(metrics.values())))
        return [] if td_error is None else [td_error.detach()]

    def total(self, name: str) -> float:
        """The sum of a metric since the last ``report``."""
        phases = (phase for phase, names in self._names.items() if name in names)
        return sum(self._sums[phase][self._names[phase].index(name)].item() for phase in phases)

    def unusable_metric(self) -> str | None:
        """The first that has been NaN or infinite since the last ``report``."""
        for phase, names in self._names.items():
            for name, total in zip(names, self._sums[phase].tolist(), strict=False):
                if not math.isfinite(total):
                    return name
        return None

    def report(self) -> dict[str, float]:
        """The mean of each metric since the last call."""
        for optimizer in self.policy.optimizers:
            optimizer.check_tied()
        means = {}
        for name in self.policy.metrics:
            if steps := sum(self._steps[phase] for phase, names in self._names.items() if name in names):
                means[name] = self.total(name) / steps
        for phase, sums in self._sums.items():
            sums.zero_()
            self._steps[phase] = 0
        return means
