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
from ding_like.ops.statistics import weighted_mean
from ding_like.policy.base.q_learning import QLearningBase
from ding_like.policy.common.distributions import OutputShapes


class C51Policy(QLearningBase[C51PolicyConfig]):
    """Categorical DQN, which learns a distribution of returns over fixed atoms."""

    schema = C51PolicyConfig
    takes_preset_networks = True
    model_class = C51DQN

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn

        # Target: the target network's distribution for the online network's action, shifted and put back on the atoms.
        with torch.no_grad(), self.eval_mode():
            next_action = self.greedy(batch.next_obs, batch.get("next_mask"))
            next_distribution = self.distribution_of(self.target_model(batch.next_obs), next_action)
            v_min, v_max = self.support("v_min"), self.support("v_max")
            target = project(next_distribution, batch.reward, batch.discount, v_min, v_max)

        # Loss: the cross-entropy, which also serves as the priority.
        output = self.model(batch.obs)
        cross_entropy = -(target * (self.distribution_of(output, batch.action) + 1e-8).log()).sum(-1)
        loss = weighted_mean(cross_entropy, batch.get("weight"))
        self.optimizer.minimize(loss)

        self.target_model.update(learn.target_tau, every=learn.target_update_freq)
        q_value = self.categorical.pick(output["logit"], batch.action).mean() / len(self.categorical.sizes)
        return {"total_loss": loss, "q_value": q_value, "td_error": cross_entropy}

    def distribution_of(self, output: dict[str, Any], action: Tensor) -> Tensor:
        """The return distribution of ``action``, [B, atoms]. An action of several parts has their even mixture."""
        distribution = output["distribution"]
        has_one_part = self.categorical.has_one_part
        if not has_one_part:
            distribution = torch.cat(distribution, 1)
            action = action + self.categorical.starts
        taken = distribution.gather(1, action.view(len(action), -1, 1).expand(-1, -1, distribution.shape[2]))
        return taken.squeeze(1) if has_one_part else taken.mean(1)

    def support(self, name: str) -> float:
        """``v_min``, ``v_max`` or ``n_atom``: the model's own if it has one, and else the cfg's."""
        return getattr(self.model, name, getattr(self.cfg.model, name))

    def output_shapes(self, obs: Obs) -> OutputShapes:
        atoms = (int(self.support("n_atom")),)
        distribution = self.model(obs)["distribution"]
        return super().output_shapes(obs) | self.categorical.output_shapes(distribution, "distribution", atoms)
