"""C51 (Bellemare et al., 2017), with the double-Q choice of the next action."""

from typing import Any

import torch
from torch import Tensor

from ding_like.config.q_learning import C51PolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.model import C51DQN
from ding_like.model.layers import Obs
from ding_like.ops.projection import project
from ding_like.policy.base.q_learning import QLearningBase
from ding_like.policy.common.distributions import Expected


class C51Policy(QLearningBase[C51PolicyConfig]):
    schema = C51PolicyConfig
    model_class = C51DQN

    def support(self, name: str) -> float:
        """``v_min``, ``v_max`` or ``n_atom``. A model that knows its own is right, whatever the cfg says."""
        return getattr(self.model, name, getattr(self.cfg.model, name))

    def sample_outputs(self, obs: Obs) -> Expected:
        distribution, atoms = self.model(obs)["distribution"], (int(self.support("n_atom")),)
        return super().sample_outputs(obs) | self.choices.expected(distribution, "distribution", atoms)

    def of_action(self, distribution: Any, action: Tensor) -> Tensor:
        """[B, atoms]. An action of several parts has the even mixture of theirs."""
        if not (is_lone := self.choices.is_lone):
            distribution, action = torch.cat(distribution, 1), action + self.choices.starts
        taken = distribution.gather(1, action.view(len(action), -1, 1).expand(-1, -1, distribution.shape[2]))
        return taken.squeeze(1) if is_lone else taken.mean(1)

    def update(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            following = self.of_action(self.target_model(batch.next_obs)["distribution"], self.next_action(batch))
            target = project(following, batch.reward, batch.discount, self.support("v_min"), self.support("v_max"))
        output = self.model(batch.obs)
        cross_entropy = -(target * (self.of_action(output["distribution"], batch.action) + 1e-8).log()).sum(-1)
        loss = self.descend(cross_entropy, batch)
        q_value = self.choices.value(output["logit"], batch.action).mean() / len(self.choices.sizes)
        return {"total_loss": loss, "q_value": q_value, "td_error": cross_entropy}
