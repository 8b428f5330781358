"""Continuous and hybrid actions of a stochastic actor. They have the methods that ``Choices`` has for discrete ones."""

from typing import Any

import torch
from torch import Generator, Tensor

from ding_like.ops.distributions import gaussian_terms, sample_gaussian
from ding_like.policy.choices import Choices, Expected
from ding_like.policy.sde import HeldNoise


class Amounts:
    """``logit`` holds ``mu`` and ``sigma``."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.held: HeldNoise | None = None

    def mode(self, logit: Any, _mask: Tensor | None) -> Tensor:
        return logit["mu"]

    def sample(self, logit: Any, _mask: Tensor | None, generator: Generator) -> Tensor:
        if self.held and generator is self.held.generator:
            return logit["mu"] + self.held.offset(logit)
        return sample_gaussian(logit["mu"], logit["sigma"], generator)

    def terms(self, logit: Any, _mask: Tensor | None, action: Tensor) -> tuple[Tensor, Tensor]:
        return gaussian_terms(logit["mu"], logit["sigma"], action)

    def expected(self, logit: Any) -> Expected:
        return {name: (logit[name], (self.size,)) for name in ("mu", "sigma")}


class Hybrid:
    """``logit`` holds ``action_type`` and ``action_args``, which are drawn independently. An action is one row of
    floats, the choices first.
    """

    def __init__(self, choices: Choices, amounts: Amounts) -> None:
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
