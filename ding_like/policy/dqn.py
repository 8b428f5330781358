"""Double DQN (van Hasselt et al., 2016). Dueling is in the model, and n-step returns are in the replay buffer."""

import torch

from ding_like.config.q_learning import DQNPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.ops.statistics import weighted_mean
from ding_like.policy.base.q_learning import QLearningBase


class DQNPolicy(QLearningBase[DQNPolicyConfig]):
    """Double DQN: the online network picks the next action, and the target network values it."""

    schema = DQNPolicyConfig
    model_class = DQN

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target: the online network chooses the next action, and the target network values it.
        with torch.no_grad(), self.eval_mode():
            next_action = self.greedy(batch.next_obs, batch.get("next_mask"))
            next_value = self.categorical.pick(self.target_model(batch.next_obs)["logit"], next_action)
            target = batch.reward + batch.discount * next_value

        # Loss: the squared TD error.
        q = self.categorical.pick(self.model(batch.obs)["logit"], batch.action)
        td_error = q - target
        loss = weighted_mean(td_error.square(), batch.get("weight"))
        self.optimizer.minimize(loss)

        self.target_model.update(learn.target_tau, every=learn.target_update_freq)
        return {"total_loss": loss, "q_value": q.mean(), "td_error": td_error}
