"""Behaviour cloning."""

import functools
from typing import Any

from torch import Generator, Tensor, nn

from ding_like.config.offline import BCPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam
from ding_like.learn.trainable import Metrics
from ding_like.model import PG
from ding_like.model.layers import Obs
from ding_like.ops.distributions import gaussian_log_prob_entropy
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.common.distributions import DiagGaussian, Expected, MaskedCategorical

_LEAST_SIGMA = 0.01


def gaussian_bc_loss(mu: Tensor, sigma: Tensor, action: Tensor) -> Tensor:
    """[B]. The mean learns by squared error and the spread by likelihood, so that a narrow one cannot upset it."""
    return (mu - action).square().sum(-1) - gaussian_log_prob_entropy(
        mu.detach(), sigma.clamp(min=_LEAST_SIGMA), action
    )[0]


class BCPolicy(OffPolicyBase[Any]):
    schema = BCPolicyConfig
    model_class = PG
    metrics = ("total_loss",)

    @functools.cached_property
    def distribution(self) -> MaskedCategorical | DiagGaussian:
        return self.choices if self.action_kind == "discrete" else DiagGaussian(self.action_size)

    def build_model(self) -> nn.Module:
        return PG(**dict(self.cfg.model), action_space=self.action_kind)

    def setup(self) -> None:
        self.optimizer = self.parts["optimizer"] = Adam(self.model.parameters(), self.cfg.learn.learning_rate)

    def sample_outputs(self, obs: Obs) -> Expected:
        return self.distribution.expected(self.model(obs)["logit"])

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.mode(self.model(obs)["logit"], mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.sample(self.model(obs)["logit"], mask, generator)

    def bc_loss(self, batch: Batch) -> Tensor:
        """How far each row's action is from the actor's, [B]."""
        logit = self.model(batch.obs)["logit"]
        if self.action_kind == "discrete":
            return -self.choices.terms(logit, batch.get("mask"), batch.action)[0]
        return gaussian_bc_loss(logit["mu"], logit["sigma"], batch.action)

    def update(self, batch: Batch) -> Metrics:
        self.optimizer.minimize(loss := self.bc_loss(batch).mean())
        return {"total_loss": loss}
