"""Discrete actions of one or more parts, with masks."""

from typing import Any

import torch
from torch import Generator, Tensor

from ding_like.ops.distributions import (
    categorical_log_prob_entropy,
    gaussian_log_prob_entropy,
    pick,
    sample_categorical,
    sample_gaussian,
)
from ding_like.policy.common.exploration import GSDENoise
from ding_like.utils.errors import UsageError

# Finite, since an entropy multiplies it by a probability of 0.
FORBIDDEN = -1e20

Expected = dict[str, tuple[Tensor, tuple[int, ...]]]  # a model's outputs, with the shape that a row of each must have


class MaskedCategorical:
    """A model gives a number for each option: [B, A] for a lone choice, and a list of those for several.

    Actions are [B] and [B, parts]. A mask is [B, all options], or None.
    """

    def __init__(self, sizes: tuple[int, ...], device: torch.device) -> None:
        self.sizes, self.is_lone, self.device = sizes, len(sizes) == 1, device
        size, option = torch.tensor(sizes, device=device)[:, None], torch.arange(max(sizes), device=device)
        self.starts = size.cumsum(0)[:, 0] - size[:, 0]
        self._exists = option < size
        self._places = (self.starts[:, None] + torch.minimum(option, size - 1)).view(1, -1)

    def table(self, numbers: Any, mask: Tensor | None) -> Tensor:
        """[B, A], or [B, parts, most options], with ``FORBIDDEN`` wherever there is no allowed option."""
        flat = numbers if self.is_lone else torch.cat(numbers, -1)
        if mask is not None:
            flat = torch.where(mask, flat, FORBIDDEN)
        if self.is_lone:
            return flat
        padded = flat.gather(1, self._places.expand(flat.shape[0], -1)).view(-1, *self._exists.shape)
        return torch.where(self._exists, padded, FORBIDDEN)

    def total(self, of_parts: Tensor) -> Tensor:
        return of_parts if self.is_lone else of_parts.sum(-1)

    def value(self, numbers: Any, action: Tensor) -> Tensor:
        """The sum of the numbers of the options that were taken, [B]."""
        return pick(numbers, action) if self.is_lone else torch.cat(numbers, -1).gather(1, action + self.starts).sum(-1)

    def uniform(self, rows: int, mask: Tensor | None, generator: Generator) -> Tensor:
        if self.is_lone and mask is None:
            return torch.randint(self.sizes[0], (rows,), generator=generator, device=self.device)
        zeros = torch.zeros(rows, sum(self.sizes), device=self.device)
        return self.sample(zeros if self.is_lone else zeros.split(list(self.sizes), -1), mask, generator)

    def mode(self, logit: Any, mask: Tensor | None) -> Tensor:
        return self.table(logit, mask).argmax(-1)

    def sample(self, logit: Any, mask: Tensor | None, generator: Generator) -> Tensor:
        return sample_categorical(self.table(logit, mask), generator)

    def terms(self, logit: Any, mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        """The log-probability of ``action`` and the entropy, each [B]."""
        log_p, entropy = categorical_log_prob_entropy(self.table(logit, mask), action)
        return self.total(log_p), self.total(entropy)

    def expected(self, numbers: Any, name: str = "logit", each: tuple[int, ...] = ()) -> Expected:
        if self.is_lone:
            return {name: (numbers, (*self.sizes, *each))}
        if not isinstance(numbers, list | tuple) or len(numbers) != len(self.sizes):
            raise UsageError(f"its {name} is not a list of {len(self.sizes)} tensors")
        return {f"{name}[{n}]": (numbers[n], (size, *each)) for n, size in enumerate(self.sizes)}


class DiagGaussian:
    """``logit`` holds ``mu`` and ``sigma``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.held: GSDENoise | None = None

    def mode(self, logit: Any, _mask: Tensor | None) -> Tensor:
        return logit["mu"]

    def sample(self, logit: Any, _mask: Tensor | None, generator: Generator) -> Tensor:
        if self.held and generator is self.held.generator:
            return logit["mu"] + self.held.offset(logit)
        return sample_gaussian(logit["mu"], logit["sigma"], generator)

    def terms(self, logit: Any, _mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        return gaussian_log_prob_entropy(logit["mu"], logit["sigma"], action)

    def expected(self, logit: Any) -> Expected:
        return {name: (logit[name], (self.size,)) for name in ("mu", "sigma")}


class HybridDistribution:
    """``logit`` holds ``action_type`` and ``action_args``, which are drawn independently. An action is one row of
    floats, the choices first.
    """

    def __init__(self, choices: MaskedCategorical, amounts: DiagGaussian) -> None:
        self.choices, self.amounts = choices, amounts

    def mode(self, logit: Any, mask: Tensor | None) -> Tensor:
        return _row(self.choices.mode(logit["action_type"], mask), self.amounts.mode(logit["action_args"], None))

    def sample(self, logit: Any, mask: Tensor | None, generator: Generator) -> Tensor:
        choice = self.choices.sample(logit["action_type"], mask, generator)
        return _row(choice, self.amounts.sample(logit["action_args"], None, generator))

    def terms(self, logit: Any, mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        choice, amount = action.split([len(self.choices.sizes), self.amounts.size], -1)
        log_p, entropy = self.choices.terms(logit["action_type"], mask, choice.long().squeeze(-1))
        log_density, spread = self.amounts.terms(logit["action_args"], None, amount)
        return log_p + log_density, entropy + spread

    def expected(self, logit: Any) -> Expected:
        return self.choices.expected(logit["action_type"], "action_type") | self.amounts.expected(logit["action_args"])


def _row(choice: Tensor, amount: Tensor) -> Tensor:
    return torch.cat([choice.float().view(amount.shape[0], -1), amount], -1)
