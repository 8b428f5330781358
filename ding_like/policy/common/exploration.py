"""Exploration noise that lasts from one env step to the next: on actions, on weights, or drawn ahead."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.utils.arrays import Array, may_have_any, to_numpy
from ding_like.utils.errors import UsageError


class ExplorationNoise:
    """Exploration noise with a state for each of the envs that collect. Its hooks run outside compiled code."""

    def __init__(self, generator: Generator) -> None:
        self.generator = generator
        self.states: list[Tensor] = []  # all that it remembers, each with a row for each env

    def serves(self, generator: Generator) -> bool:
        """Whether a call is the collector's. Evaluation and ``act`` bring their own generator, and get fresh noise."""
        return generator is self.generator

    def start_rollout(self, steps: int) -> None:
        pass

    def start_step(self, step: int) -> None:
        pass

    def end_episodes(self, rows: slice, ended: Array) -> None:
        """``ended`` has a flag for each env in ``rows``."""


class UniformAhead(ExplorationNoise):
    """Each step's ``uniform`` draws, made for a whole rollout at once on a CPU. They are the same numbers.

    Between the steps of one quick env, a call of torch would cost as much as the network.
    """

    def __init__(self, n_env: int, size: int, generator: Generator) -> None:
        super().__init__(generator)
        self.uniform = torch.zeros(n_env, size)
        self._current = self.uniform.numpy()
        self._ahead = self._current[:0]
        self._first_step = self._next_step = 0

    def start_rollout(self, steps: int) -> None:
        self._ahead = torch.rand(steps, *self.uniform.shape, generator=self.generator).numpy()
        self._first_step = self._next_step

    def start_step(self, step: int) -> None:
        self._next_step = step + 1
        if step - self._first_step < len(self._ahead):
            self._current[...] = self._ahead[step - self._first_step]
        else:  # the rollout has been made longer
            self.uniform.uniform_(generator=self.generator)


class CorrelatedNoise(ExplorationNoise):
    """Ornstein-Uhlenbeck noise: standard normal at each step, with ``correlation`` between one value and the next.

    With ``longest_hold``, a value is held for k steps or more with probability 1 / k, up to that many. Most holds are
    short, but every time scale gets about the same share of the steps (Dabney et al., 2021).
    """

    def __init__(self, n_env: int, size: int, correlation: float, generator: Generator, longest_hold: int = 1) -> None:
        super().__init__(generator)
        self.correlation = torch.full((1, 1), correlation, dtype=torch.float32, device=generator.device)
        self._longest_hold = longest_hold
        self._state = torch.zeros(n_env, size, device=generator.device)
        self._carried = torch.zeros(n_env, 1, device=generator.device)  # the correlation, or 0 at an episode's start
        self._steps_left = torch.zeros(n_env, 1, device=generator.device)  # of the hold
        self.states = [self._state, self._carried, self._steps_left]

    @property
    def holds(self) -> bool:
        return self._longest_hold > 1

    def draw(self) -> Tensor:
        """The next step's noise, from the collector's generator."""
        return self.advance(torch.randn(self._state.shape, generator=self.generator, device=self._state.device))

    def advance(self, fresh: Tensor, *, may_hold: bool = True) -> Tensor:
        """The next step's noise, given fresh standard normal draws."""
        carried = self._carried
        if self.holds and may_hold:
            is_held = self._steps_left >= 1
            uniform = torch.rand(carried.shape, generator=self.generator, device=carried.device)
            new_hold = uniform.reciprocal().clamp(max=self._longest_hold)
            self._steps_left.copy_(torch.where(is_held, self._steps_left, new_hold) - 1)
            carried = torch.where(is_held, 1.0, carried)
        self._state.copy_(carried * self._state + (1 - carried * carried).sqrt() * fresh)
        self._carried.copy_(self.correlation.expand_as(self._carried))
        return self._state

    def end_episodes(self, rows: slice, ended: Array) -> None:
        """An episode's noise is independent of the last one's."""
        if may_have_any(ended):
            ended = torch.as_tensor(ended, device=self._carried.device)[:, None]
            self._carried[rows].masked_fill_(ended, 0)
            self._steps_left[rows].masked_fill_(ended, 0)


class RepeatedActions(ExplorationNoise):
    """Each env takes an action from 1 to ``repeat`` times, within an episode. ``example`` is a batch of actions.

    With a fixed count, there would be states in which the policy never chooses, but must when it is evaluated.
    """

    def __init__(self, example: Tensor, repeat: int, generator: Generator) -> None:
        super().__init__(generator)
        self._repeat = repeat
        self._action = torch.zeros_like(example)
        self._steps_left = torch.zeros(len(example), device=example.device)
        self.states = [self._action, self._steps_left]

    def hold(self, fresh: Tensor) -> tuple[Tensor, Tensor]:
        """The actions to take, and which of those are the ``fresh`` ones."""
        is_fresh = self._steps_left < 1
        action = torch.where(is_fresh.view(-1, *[1] * (fresh.ndim - 1)), fresh, self._action)
        self._action.copy_(action)
        uniform = torch.rand(is_fresh.shape, generator=self.generator, device=fresh.device)
        self._steps_left.copy_(torch.where(is_fresh, self._repeat * uniform, self._steps_left - 1))
        return action, is_fresh

    def end_episodes(self, rows: slice, ended: Array) -> None:
        self._steps_left[rows].masked_fill_(torch.as_tensor(ended, device=self._action.device), 0)


class WeightNoise(ExplorationNoise):
    """For each env, a standard normal direction in the space of weights, which lasts for an episode: a trial.

    A trial's number gives its direction again, and depends on no other env's steps.
    """

    def __init__(self, n_env: int, shape: tuple[int, ...], generator: Generator) -> None:
        super().__init__(generator)
        seeds = torch.randint(2**62, (n_env,), generator=generator, device=generator.device).tolist()
        self._streams = list(map(np.random.default_rng, seeds))
        self.trials = torch.zeros(n_env, dtype=torch.int64, device=generator.device)
        self.directions = torch.zeros(n_env, *shape, device=generator.device)

    @staticmethod
    def direction(trial: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.random.default_rng(trial).standard_normal(shape, np.float32)

    def end_episodes(self, rows: slice, ended: Array) -> None:
        for env in np.arange(len(self._streams))[rows][to_numpy(ended)]:
            self.trials[env] = trial = int(self._streams[env].integers(2**62))
            self.directions[env] = torch.from_numpy(self.direction(trial, self.directions.shape[1:]))


class GSDENoise(ExplorationNoise):
    """Generalised state-dependent exploration (Raffin et al., 2021).

    Each env has a random matrix, which is drawn anew every ``period`` steps or, with -1, for every rollout. For any one
    state, the action is still Gaussian with the head's ``sigma``, so no loss needs to know of this.
    """

    def __init__(self, output: Mapping[str, Tensor], n_env: int, period: int, generator: Generator) -> None:
        if "scale" not in output:
            raise UsageError("With cfg.policy.model.use_sde, the model's actor must also give 'features' and 'scale'.")
        super().__init__(generator)
        self._period = period
        self._matrices = torch.zeros(n_env, *output["scale"].shape, device=generator.device)
        self.states = [self._matrices]

    def start_rollout(self, steps: int) -> None:  # noqa: ARG002
        if self._period < 0:
            self._matrices.normal_(generator=self.generator)

    def start_step(self, step: int) -> None:
        if self._period > 0 and step % self._period == 0:
            self._matrices.normal_(generator=self.generator)

    def offset(self, output: Mapping[str, Tensor]) -> Tensor:
        """What to add to the mean action, given the actor's output."""
        return (output["features"].unsqueeze(-1) * output["scale"] * self._matrices).sum(1)
