"""What those models share: a budget of steps on random batches, through the policies' learner and compiler."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ding_like.config.common import EnvConfig, Norm
from ding_like.config.offline import FitConfig
from ding_like.data.batch import Batch
from ding_like.envs.spaces.observations import Observations
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import Trainable
from ding_like.policy.common.preprocessing import Preprocessor
from ding_like.utils.errors import NonFiniteError
from ding_like.utils.seeding import Stream, derive_seed

ROUND = 100  # steps that share a learning rate


def normaliser(observations: Observations, device: torch.device) -> Preprocessor:
    only_images = all(leaf.is_image for leaf in observations.leaves)
    return Preprocessor(observations, EnvConfig(norm_obs=Norm(use_norm=not only_images)), 0).to(device)


def chunks(rows: Tensor) -> Iterator[Tensor]:
    """Small enough to pass through a network at once."""
    return iter(rows.split(min(1 + 2**22 // rows[0].nbytes, 4096)))


def observe(inputs: Preprocessor, obs: Tensor) -> None:
    for chunk in chunks(obs):
        inputs.observe_obs(np.asarray(chunk.cpu()))


def first_steps(rows: Batch) -> Tensor:
    """The numbers of the rows that start an episode."""
    ended = (rows.terminated | rows.truncated).roll(1)
    ended[0] = True
    return ended.nonzero()[:, 0]


class Fitter(Trainable):
    """``set_data`` the data once, and then ``fit`` until ``finished``. A saved state can be loaded at any point."""

    def __init__(self, cfg: FitConfig, device: torch.device, compile: bool | str, is_large: bool = False) -> None:
        super().__init__(device, compile, is_large)
        self.cfg: Any = cfg

    def set_data(self, rows: Batch, seed: int) -> None:
        """``rows`` has the columns of a rollout."""
        self.rows, self._seed, self._learner = rows, seed, Learner(self, self.gather)
        self._begin_round(self.counters.train_iter)
        if not self.counters.train_iter:
            self.measure()

    def measure(self) -> None:
        """Take the statistics that the model needs."""

    def draw(self) -> Tensor:
        return torch.randint(len(self.rows.obs), (self.cfg.batch_size,), generator=self.generator, device=self.device)

    def gather(self, drawn: Batch) -> Batch:
        return self.rows.rows(drawn.index)

    def encode(self, batch: Batch) -> Batch:
        return batch

    @property
    def finished(self) -> bool:
        return self.counters.train_iter >= self.cfg.steps

    def fit(self, steps: int | None = None) -> dict[str, float]:
        """Take that many steps, by default all that are left, and give the means of their metrics."""
        counters, budget = self.counters, self.cfg.steps
        first, last = counters.train_iter, budget if steps is None else min(counters.train_iter + steps, budget)
        torch.set_flush_denormal(True)
        try:
            for step in range(first, last):
                if step % ROUND == 0:
                    self._begin_round(step)
                self._learner.step(Batch(index=self.draw()))
        finally:
            torch.set_flush_denormal(False)
        metrics = self._learner.report()
        if bad := [name for name, value in metrics.items() if not math.isfinite(value)]:
            raise NonFiniteError(f"The {bad[0]} became NaN or infinite by step {last}. Try a lower learning rate.")
        if self.finished and last > first:
            self.conclude()
        return metrics | self.findings()

    def _begin_round(self, step: int) -> None:
        """From the step alone, so that a break changes nothing."""
        self.generator.manual_seed(derive_seed(self._seed, Stream.FIT, step))
        for optimizer in self.optimizers:
            torch.mul(optimizer.base_lr, 1 - step // ROUND * ROUND / self.cfg.steps, out=optimizer.lr)

    def conclude(self) -> None:
        """The last step has been taken."""

    def findings(self) -> dict[str, float]:
        """Metrics beyond the losses."""
        return {}
