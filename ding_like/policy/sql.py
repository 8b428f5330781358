"""Soft Q-learning (Haarnoja et al., 2017) for discrete actions."""

import torch
from torch import Generator, Tensor

from ding_like.config.q_learning import SQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.model.layers import Obs
from ding_like.ops.distributions import sample_categorical
from ding_like.ops.statistics import weighted_mean
from ding_like.policy.base.q_learning import QLearningBase


class SQLPolicy(QLearningBase[SQLPolicyConfig]):
    """Soft Q-learning, which explores by the softmax of its Q-values."""

    schema = SQLPolicyConfig
    takes_preset_networks = True
    model_class = DQN

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        q = self.categorical.masked_logits(self.model(obs)["logit"], mask)
        boltzmann = sample_categorical(q / self.cfg.learn.alpha, generator)
        return self.epsilon_greedy(boltzmann, generator, mask)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target: the soft value, alpha * log sum exp(Q / alpha), takes the place of the maximum.
        with torch.no_grad():
            next_q = self.categorical.masked_logits(self.target_model(batch.next_obs)["logit"], batch.get("next_mask"))
            next_value = learn.alpha * self.categorical.sum_parts((next_q / learn.alpha).logsumexp(-1))
            target = batch.reward + batch.discount * next_value

        # Loss: the squared TD error.
        q = self.categorical.pick(self.model(batch.obs)["logit"], batch.action)
        td_error = q - target
        loss = weighted_mean(td_error.square(), batch.get("weight"))
        self.optimizer.minimize(loss)

        self.target_model.update(learn.target_tau, every=learn.target_update_freq)
        return {"total_loss": loss, "q_value": q.mean(), "td_error": td_error}
