"""Advantage actor-critic (Mnih et al., 2016), synchronous and with GAE."""

from ding_like.config.policy_gradient import A2CPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import VAC
from ding_like.policy.base.policy_gradient import PolicyGradientBase


class A2CPolicy(PolicyGradientBase[A2CPolicyConfig]):
    schema = A2CPolicyConfig
    model_class = VAC
    counts_cycles = True

    def setup(self) -> None:
        learn = self.cfg.learn
        self.gae_lambda, self.value_weight = self.cfg.collect.gae_lambda, learn.value_weight
        options = {"betas": learn.betas, "eps": learn.eps, "debias": learn.debias, "clip_norm": learn.grad_norm}
        self.make_optimizer(self.critic, learn.value_norm, **options)

    def update(self, batch: Batch) -> Metrics:
        logit, value = self.logit_and_value(batch.obs)
        log_p, entropy = self.log_p_and_entropy(logit, batch)
        policy_loss = -(log_p * self.advantage(batch)).mean()
        value_loss = (value - batch.target).square().mean()
        return self.descend(policy_loss, value_loss, entropy.mean())
