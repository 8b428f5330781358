"""Double DQN (van Hasselt et al., 2016). Dueling is the model's part, and n-step returns the replay's."""

import torch

from ding_like.config.q_learning import DQNPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.policy.base.q_learning import QLearningBase


class DQNPolicy(QLearningBase[DQNPolicyConfig]):
    schema = DQNPolicyConfig
    model_class = DQN

    def update(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            next_value = self.choices.value(self.target_model(batch.next_obs)["logit"], self.next_action(batch))
        return self.regress(batch, next_value)
