"""Advantage actor-critic (Mnih et al., 2016), synchronous and with GAE."""

from ding_like.config.policy_gradient import A2CPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.learn.trainable import Metrics
from ding_like.model import VAC
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.advantages import as_tensors


class A2CPolicy(PolicyGradientBase[A2CPolicyConfig]):
    """A2C, which makes one pass over each rollout."""

    schema = A2CPolicyConfig
    takes_preset_networks = True
    model_class = VAC
    iteration_is_cycle = True
    takes_recurrent_model = True

    def setup(self) -> None:
        learn = self.cfg.learn
        self.make_optimizer(
            learn.value_norm, betas=learn.betas, eps=learn.eps, debias=learn.debias, clip_norm=learn.grad_norm
        )

    def learn_rollout(self, rollout: Rollout, learner: Learner, batch_size: int) -> None:
        rows = self.advantages(rollout, as_tensors(rollout, self.device))
        self.run_epoch(rows, learner, batch_size)
        self.finish_rollout(rollout)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        logit, value = self.logit_and_value(batch.obs)
        log_prob, entropies = self.distribution.log_prob_entropy(logit, batch.get("mask"), batch.action)

        # Policy loss: the log-probability of each action, weighted by its advantage.
        advantage = standardize(batch.advantage) if learn.adv_norm else batch.advantage
        policy_loss = -(log_prob * advantage).mean()

        # Value loss: the squared error against the GAE return.
        value_loss = (value - batch.target).square().mean()

        entropy = entropies.mean()
        loss = policy_loss + learn.value_weight * value_loss - learn.entropy_weight * entropy
        self.optimizer.minimize(loss)
        return {"total_loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
