"""Soft Q-learning (Haarnoja et al., 2017) for discrete actions."""

import torch
from torch import Generator, Tensor

from ding_like.config.q_learning import SQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.model import DQN
from ding_like.ops.distributions import sample_categorical
from ding_like.policy.base import Metrics
from ding_like.policy.q_learning import QPolicy


class SQLPolicy(QPolicy[SQLPolicyConfig]):
    schema = SQLPolicyConfig
    model_class = DQN

    def explore(self, obs: Tensor, generator: Generator) -> Tensor:
        boltzmann = sample_categorical(self.model(obs)["logit"] / self.cfg.learn.alpha, generator)
        return self.sometimes_random(boltzmann, generator)

    def update(self, batch: Batch) -> Metrics:
        alpha = self.cfg.learn.alpha
        with torch.no_grad():
            soft_value = alpha * (self.target_model(batch.next_obs)["logit"] / alpha).logsumexp(-1)
        return self.regress(batch, soft_value)
