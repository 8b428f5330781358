"""Behaviour cloning."""

import functools
from typing import Any

from torch import Generator, Tensor

from ding_like.config.offline import BCPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam
from ding_like.learn.trainable import Metrics
from ding_like.model import PG
from ding_like.model.layers import Obs
from ding_like.ops.distributions import gaussian_log_prob_entropy
from ding_like.policy.base.off_policy import OffPolicyBase
from ding_like.policy.common.distributions import DiagGaussian, MaskedCategorical, OutputShapes

_LEAST_SIGMA = 0.01


def gaussian_bc_loss(mu: Tensor, sigma: Tensor, action: Tensor) -> Tensor:
    """[B]. The mean learns by squared error and sigma by likelihood, so that a small sigma cannot upset the mean."""
    squared_error = (mu - action).square().sum(-1)
    log_prob, _ = gaussian_log_prob_entropy(mu.detach(), sigma.clamp(min=_LEAST_SIGMA), action)
    return squared_error - log_prob


class BCPolicy(OffPolicyBase[BCPolicyConfig]):
    """Behaviour cloning: supervised learning of the data's actions."""

    schema = BCPolicyConfig
    model_class = PG
    action_kinds = ("discrete", "multi-discrete", "continuous")
    needs_bounded_actions = False

    @functools.cached_property
    def distribution(self) -> MaskedCategorical | DiagGaussian:
        return self.categorical if self.action_kind == "discrete" else DiagGaussian(self.action_size)

    def model_arguments(self) -> dict[str, Any]:
        return {**super().model_arguments(), "action_space": self.action_kind}

    def setup(self) -> None:
        self.optimizer = Adam(self.model.parameters(), self.cfg.learn.learning_rate)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        return self.distribution.output_shapes(self.model(obs)["logit"])

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.mode(self.model(obs)["logit"], mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.distribution.sample(self.model(obs)["logit"], mask, generator)

    def bc_loss(self, batch: Batch) -> Tensor:
        """How far each row's action is from the actor's, [B]."""
        logit = self.model(batch.obs)["logit"]
        if self.action_kind == "discrete":
            return -self.categorical.log_prob_entropy(logit, batch.get("mask"), batch.action)[0]
        return gaussian_bc_loss(logit["mu"], logit["sigma"], batch.action)

    def update(self, batch: Batch) -> Metrics:
        loss = self.bc_loss(batch).mean()
        self.optimizer.minimize(loss)
        return {"total_loss": loss}
