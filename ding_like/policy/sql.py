"""Soft Q-learning (Haarnoja et al., 2017) for discrete actions."""

import torch
from torch import Generator, Tensor

from ding_like.config.q_learning import SQLPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.model.layers import Obs
from ding_like.ops.distributions import sample_categorical
from ding_like.policy.base.q_learning import QLearningBase


class SQLPolicy(QLearningBase[SQLPolicyConfig]):
    schema = SQLPolicyConfig
    model_class = DQN

    def explore(self, obs: Obs, generator: Generator, mask: Tensor | None = None, /) -> Tensor:
        boltzmann = sample_categorical(
            self.choices.table(self.model(obs)["logit"], mask) / self.cfg.learn.alpha, generator
        )
        return self.epsilon_greedy(boltzmann, generator, mask)

    def update(self, batch: Batch) -> Metrics:
        alpha = self.cfg.learn.alpha
        with torch.no_grad():
            q = self.choices.table(self.target_model(batch.next_obs)["logit"], batch.get("next_mask"))
            soft_value = alpha * self.choices.total((q / alpha).logsumexp(-1))
        return self.regress(batch, soft_value)
