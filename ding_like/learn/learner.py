"""The learner: takes a policy's gradient steps, eagerly or compiled, and averages their metrics."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from types import FunctionType, MethodType
from typing import Any

import torch
from torch import Tensor

from ding_like.data.batch import Batch
from ding_like.learn.compilation import BRANCHES, UPDATES_BEFORE_COMPILING, Compilation
from ding_like.learn.layers import Layers
from ding_like.learn.optimizer import Adam
from ding_like.learn.schedule import Schedule
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import Metrics, Trainable, modules_of, parts_of_type
from ding_like.utils.errors import UsageError

_METRIC_SLOTS = 4096
# With one of our policies and no callback, only an env could change a model. Looking more often slows short cycles.
_STEPS_BETWEEN_REFRESHES = 1024  # env steps and gradient steps together


class MetricSums:
    """Running sums of the scalars that updates return. They stay on the device, so that no update waits for it."""

    def __init__(self, device: torch.device) -> None:
        # Allocated ahead, since a compiled update may write into a tensor but not keep a new one.
        self._free = torch.zeros(_METRIC_SLOTS, device=device)
        self._one = torch.ones((), device=device)
        # For each set of names that an update has returned: how many did, and then the sum under each name.
        self._sums: dict[tuple[str, ...], Tensor] = {}

    @torch.no_grad()
    def add(self, metrics: Metrics) -> None:
        names = tuple(metrics)
        if names not in self._sums:
            if len(names) >= len(self._free):
                raise UsageError("update() returns ever new names of metrics. Use the same names each time.")
            self._sums[names] = self._free[: len(names) + 1]
            self._free = self._free[len(names) + 1 :]
        self._sums[names].add_(torch.stack([self._one, *map(self._scalar, names, metrics.values())]))

    def _scalar(self, name: str, value: Any) -> Tensor:
        if isinstance(value, Tensor) and value.numel() == 1:
            return (value.reshape(()) if value.dim() else value).float()
        if isinstance(value, Real):
            return torch.full_like(self._one, float(value))
        found = f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise UsageError(f"update() returned {found} under {name!r}. A metric is one number: take its mean.")

    def totals(self) -> dict[str, tuple[float, float]]:
        """Each metric's sum, and the number of updates in that."""
        totals: dict[str, tuple[float, float]] = {}
        for names, sums in self._sums.items():
            count, *values = sums.tolist()
            for name, value in zip(names, values, strict=True):
                total, updates = totals.get(name, (0.0, 0.0))
                totals[name] = total + value, updates + count
        return totals

    def clear(self) -> None:
        for sums in self._sums.values():
            sums.zero_()


class Learner:
    """Takes the gradient steps of a policy, or of another ``Trainable``, for one ``train`` call.

    ``gather`` turns the argument of ``step`` into stored rows, such as replay indices into transitions. It is
    compiled with the update. With ``prioritized``, ``step`` gives each row's TD error.
    """

    def __init__(
        self, trainable: Trainable, gather: Callable[[Batch], Batch] = Batch, *, prioritized: bool = False
    ) -> None:
        self.trainable = trainable
        self.compilation = Compilation(trainable)
        self._gather = gather
        self._prioritized = prioritized
        self._metrics = MetricSums(trainable.device)
        self._compiled: dict[Hashable, Callable[[], Sequence[Tensor]]] = {}  # by the trainable's branch
        self._argument = Batch()  # the tensors from which compiled updates read their argument
        self._refresh_due = 0
        own_methods = (each for each in vars(trainable).values() if isinstance(each, FunctionType | MethodType))
        self._is_users = any(not each.__module__.startswith("ding_like.") for each in (type(trainable), *own_methods))
        self._layers = Layers(trainable)
        self._targets = modules_of(trainable, TargetNetwork)
        self._schedules = [each.to(trainable.device) for each in modules_of(trainable, Schedule)]
        self.refresh()

    def note_callback(self) -> None:
        """A callback has run, and may have changed anything."""
        self._refresh_due = 0
        self.compilation.recheck(thoroughly=False)

    def refresh(self) -> None:
        """Catch up with the step of the run and with the user's changes, ahead of a rollout or a round of updates."""
        trainable = self.trainable
        clock = trainable.counters.env_step + trainable.counters.train_iter
        thoroughly = clock >= self._refresh_due or self._is_users
        if thoroughly:
            self._refresh_due = clock + _STEPS_BETWEEN_REFRESHES
            if self._layers.have_changed():
                raise UsageError(
                    "A network's layers were changed during training, when they may only be frozen or unfrozen. "
                    "Change the model's between two calls, and then call agent.policy.rebuild_optimizers()."
                )
            for optimizer in parts_of_type(trainable, Adam):
                optimizer.follow_parameters()
        for schedule in self._schedules:
            schedule.move_to(trainable.counters.step)
        self.compilation.recheck(thoroughly=thoroughly)

    @contextmanager
    def training(self) -> Iterator[None]:
        """The scope of calls of ``step``. Dropout and batch statistics are live only in here."""
        self.refresh()
        self.trainable.set_training(True)
        # Adam's averages for dead units decay into denormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            self.trainable.set_training(False)

    def step(self, sampled: Batch) -> Tensor | None:
        """One gradient step. All steps must have the same batch size."""
        trainable = self.trainable
        if trainable.noise_per_row and "noise" not in sampled:
            shape = (len(next(iter(sampled.values()))), *trainable.noise_per_row)
            sampled["noise"] = torch.randn(shape, generator=trainable.generator, device=trainable.device)
        outputs = self._compiled_update(sampled) if self.compilation.wanted else self._update(sampled)
        trainable.counters.train_iter += 1
        for target in self._targets:
            target.after_gradient_step(trainable.counters.train_iter)
        for schedule in self._schedules:
            schedule.move_to(trainable.counters.step)
        return outputs[0] if outputs else None

    def run_epoch(self, rows: Batch, batch_size: int, sequence_length: int = 1) -> int:
        """One shuffled pass over ``rows``, which gives the number of minibatches.

        The last minibatch is filled up with repeats: a tiny one would be noisy, and need compiling again.
        Runs of ``sequence_length`` rows stay together. A minibatch has the first row of each, then the second, etc.
        """
        draw: Any = {"generator": self.trainable.generator, "device": self.trainable.device}
        n = math.ceil(len(rows.obs) / sequence_length)
        per_batch = math.ceil(batch_size / sequence_length)
        order = torch.randperm(n, **draw)
        padded = math.ceil(n / per_batch) * per_batch
        minibatches = order.repeat(math.ceil(padded / n))[:padded].view(-1, per_batch)
        if sequence_length > 1:
            # Gradients stop at a sequence's start, so each pass cuts the rows elsewhere.
            steps = torch.randint(sequence_length, (), **draw) + torch.arange(sequence_length, device=order.device)
            minibatches = (minibatches[:, None] * sequence_length + steps[:, None]).flatten(1) % len(rows.obs)
        with self.training():
            for index in minibatches:
                self.step(rows.rows(index))
        return len(minibatches)

    def _compiled_update(self, sampled: Batch) -> Sequence[Tensor]:
        if not self._argument:
            self._argument.update({name: column.clone() for name, column in sampled.items()})
        for name, column in self._argument.items():
            column.copy_(sampled[name])
        branch = tuple([getattr(self.trainable, name, None) for name in BRANCHES])
        if branch not in self._compiled:
            self._compiled[branch] = self.compilation.of(
                lambda: self._update(self._argument), "the update", UPDATES_BEFORE_COMPILING, per_branch=True
            )
        return self._compiled[branch]()

    def _update(self, sampled: Batch) -> list[Tensor]:
        batch = self.trainable.preprocess(Batch(sampled, **self._gather(sampled)))
        returned = self.trainable.update(batch)
        if not isinstance(returned, Mapping):
            raise UsageError(f"update() must return a dict such as {{'loss': loss}}, not {type(returned).__name__}.")
        metrics = dict(returned)
        # A TD error with an entry for each row is for the replay buffer. A scalar one is a metric like any other.
        td_error = metrics.pop("td_error") if getattr(metrics.get("td_error"), "ndim", 0) else None
        self._metrics.add(metrics)
        if not self._prioritized:
            return []
        if td_error is None or td_error.shape[-1] != len(batch.reward):
            raise UsageError("cfg.policy.priority needs update() to return 'td_error', of shape [B] or [critics, B].")
        return [td_error.detach().abs().reshape(-1, len(batch.reward)).mean(0)]

    def total(self, name: str) -> float | None:
        """The sum of a metric since the last ``report``, or None if no update has ever returned it."""
        return self._metrics.totals().get(name, (None,))[0]

    def non_finite_metrics(self) -> list[str]:
        """Those that have been NaN or infinite since the last ``report``."""
        return [name for name, (total, _) in self._metrics.totals().items() if not math.isfinite(total)]

    def report(self) -> dict[str, float]:
        """The mean of each metric since the last call."""
        means = {name: total / updates for name, (total, updates) in self._metrics.totals().items() if updates}
        self._metrics.clear()
        return means
