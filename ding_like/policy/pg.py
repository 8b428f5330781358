"""REINFORCE (Williams, 1992) on whole episodes, with an optional learned baseline."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.config.policy_gradient import PGPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import Metrics
from ding_like.model import PG
from ding_like.model.encoders import side_encoder
from ding_like.model.layers import Obs, Style, has_images, rows_in
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.advantages import as_tensors, in_critic_units
from ding_like.policy.common.distributions import OutputShapes

_BASELINE_WEIGHT = 0.5  # of the baseline's squared error in the loss


class PGPolicy(PolicyGradientBase[PGPolicyConfig]):
    """REINFORCE. Its model is only an actor, so the baseline is a network of the policy's own."""

    schema = PGPolicyConfig
    takes_preset_networks = True
    model_class = PG
    action_kinds = ("discrete", "multi-discrete", "continuous")
    loop = "episodes"
    iteration_is_cycle = True

    def setup(self) -> None:
        self.baseline = nn.Sequential()
        if self.cfg.learn.baseline:
            sizes = (32, 64, 64) if has_images(self.obs_shape) else (64, 64)
            encoder, features = side_encoder(copy.deepcopy(self.cfg.model.encoder), self.obs_shape, sizes, Style())
            self.baseline.extend([encoder, nn.Linear(features, 1)])
        self.baseline.to(self.device).train()  # the encoder was copied in eval mode
        self.make_optimizer("baseline", self.baseline, clip_norm=self.cfg.learn.grad_norm)

    def output_shapes(self, obs: Obs) -> OutputShapes:
        return self.distribution.output_shapes(self.logit(obs))

    def logit(self, obs: Obs) -> Any:
        return self.model(obs)["logit"]

    def value(self, obs: Obs) -> Tensor:
        if not self.cfg.learn.baseline:
            return torch.zeros(rows_in(obs), device=self.device)
        return self.baseline(obs).squeeze(-1)

    def start_exploring(self, n_env: int) -> None:
        """Its noise is fresh at each step."""

    def learn_rollout(self, rollout: Rollout, learner: Learner, batch_size: int) -> None:
        self.preprocessor.observe(rollout)
        # With a lambda of 1, the advantage is the return-to-go less the baseline.
        rows = self.returns(as_tensors(rollout, self.device), gae_lambda=1.0)
        self.value_scale.observe(rows.returns)
        learner.run_epoch(in_critic_units(rows, self.value_scale), batch_size)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        log_prob, entropies = self.log_prob_entropy(batch)

        # Policy loss: the log-probability of each action, weighted by its advantage.
        advantage = standardize(batch.advantage) if learn.adv_norm else batch.advantage
        policy_loss = -(log_prob * advantage).mean()

        # Value loss: the baseline's squared error against the return-to-go.
        error = self.value(batch.obs) - batch.target
        value_loss = error.square().mean() if learn.baseline else error.new_zeros(())

        entropy = entropies.mean()
        loss = policy_loss + _BASELINE_WEIGHT * value_loss - learn.entropy_weight * entropy
        self.optimizer.minimize(loss)
        return {"total_loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
