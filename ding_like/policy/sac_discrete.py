"""Soft actor-critic for discrete actions (Christodoulou, 2019), where every expectation is an exact sum."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DiscreteQAC
from ding_like.model.layers import Obs, output_layer
from ding_like.ops.distributions import pick
from ding_like.policy.common.distributions import Expected
from ding_like.policy.soft import SoftPolicy

# The default target, as a share of the entropy of a uniform choice among the allowed actions. The paper's 0.98
# leaves the actor almost random.
_ENTROPY_SHARE = 0.3


def q_tables(model: Any, obs: Obs) -> Sequence[Tensor]:
    q = model(obs, mode="compute_critic")["q_value"]
    return q if isinstance(q, list | tuple) else [q]


class DiscreteSACPolicy(SoftPolicy):
    model_class = DiscreteQAC

    def build_model(self) -> nn.Module:
        continuous = ("action_space", "use_sde", "sde_log_std_init")
        model = DiscreteQAC(**{key: value for key, value in self.cfg.model if key not in continuous})
        self.start_small(output_layer(model.actor_head))
        return model

    def logit(self, obs: Obs) -> Tensor:
        return self.model(obs, mode="compute_actor")["logit"]

    def sample_outputs(self, obs: Obs) -> Expected:
        return self.choices.expected(self.logit(obs)) | self.choices.expected(q_tables(self.model, obs)[0], "q_value")

    def q_taken(self, obs: Obs, action: Tensor) -> Sequence[Tensor]:
        return [pick(q, action) for q in q_tables(self.model, obs)]

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.mode(self.logit(obs), mask)

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        return self.choices.sample(self.logit(obs), mask, generator)

    def value_and_entropy(self, critics: nn.Module, obs: Obs, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The lower critic's values averaged over the actor's choice, and that choice's entropy."""
        with torch.no_grad():
            q = reduce(torch.minimum, q_tables(critics, obs))
        log_p = self.choices.table(self.logit(obs), mask).log_softmax(-1)
        p = log_p.exp()
        return (p * q).sum(-1), -(p * log_p).sum(-1)

    def target_entropy(self, mask: Tensor | None) -> Tensor | float:
        if self.cfg.learn.target_entropy is not None:
            return self.cfg.learn.target_entropy
        return _ENTROPY_SHARE * (math.log(self.choices.sizes[0]) if mask is None else mask.float().sum(-1).log().mean())

    def update(self, batch: Batch) -> Metrics:
        alpha = self.temperature()
        with torch.no_grad():
            value, entropy = self.value_and_entropy(self.target_model, batch.next_obs, batch.get("next_mask"))
        metrics = self.update_critics(batch, torch.addcmul(batch.reward, batch.discount, value + alpha * entropy))
        if not self.phase:
            return metrics

        value, entropy = self.value_and_entropy(self.model, batch.obs, batch.get("mask"))
        actor_loss = -(value + alpha * entropy).mean()
        self.actor_optimizer.minimize(actor_loss)
        entropy = entropy.detach().mean()
        self.update_temperature(entropy, self.target_entropy(batch.get("mask")))
        return {**metrics, "actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}
