"""Double DQN (van Hasselt et al., 2016). Dueling is in the model, and n-step returns are in the replay buffer."""

import torch
from torch import Tensor

from ding_like.config.q_learning import DQNPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import DQN
from ding_like.ops.statistics import weighted_mean
from ding_like.policy.base.q_learning import QLearningBase

_LARGEST_GAP = 1.0  # that counts, in units of the scaled reward. Wider gaps need no further widening.


class DQNPolicy(QLearningBase[DQNPolicyConfig]):
    """Double DQN: the online network picks the next action, and the target network values it."""

    schema = DQNPolicyConfig
    takes_preset_networks = True
    model_class = DQN

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        with torch.no_grad(), self.eval_mode():
            target = self._target_with_gap(batch) if learn.gap_weight else self._double_target(batch)

        # Loss: the squared TD error.
        q = self.categorical.pick(self.model(batch.obs)["logit"], batch.action)
        td_error = q - target
        loss = weighted_mean(td_error.square(), batch.get("weight"))
        self.optimizer.minimize(loss)

        self.target_model.update(learn.target_tau, every=learn.target_update_freq)
        return {"total_loss": loss, "q_value": q.mean(), "td_error": td_error}

    def _double_target(self, batch: Batch) -> Tensor:
        """The online network, or its anchor if fine-tuned, chooses the next action. The target network values it."""
        next_action = self.greedy(batch.next_obs, batch.get("next_mask"))
        next_value = self.categorical.pick(self.target_model(batch.next_obs)["logit"], next_action)
        return batch.reward + batch.discount * next_value

    def _target_with_gap(self, batch: Batch) -> Tensor:
        """Advantage learning (Bellemare et al., 2016): an action also loses a share of its gap to the best one.

        That widens the gaps and leaves the best action as it is, so errors of the network flip fewer choices.
        """
        q, next_q = (self.target_model(obs)["logit"] for obs in (batch.obs, batch.next_obs))
        pick, best = self.categorical.pick, self.categorical.mode
        gap = pick(q, best(q, batch.get("mask"))) - pick(q, batch.action)
        next_value = pick(next_q, best(next_q, batch.get("next_mask")))
        return batch.reward + batch.discount * next_value - self.cfg.learn.gap_weight * gap.clamp(max=_LARGEST_GAP)
