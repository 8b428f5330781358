"""C51 (Bellemare et al., 2017), with the double-Q choice of the next action."""

import torch
from torch import Tensor

from ding_like.config.q_learning import C51PolicyConfig
from ding_like.data.batch import Batch
from ding_like.model import C51DQN
from ding_like.ops.distributions import pick
from ding_like.ops.projection import project
from ding_like.policy.base import Metrics
from ding_like.policy.q_learning import QPolicy


def _of_action(distribution: Tensor, action: Tensor) -> Tensor:
    """[B, A, atoms] and [B] to [B, atoms]."""
    return distribution.gather(1, action.view(-1, 1, 1).expand(-1, 1, distribution.shape[2])).squeeze(1)


class C51Policy(QPolicy[C51PolicyConfig]):
    schema = C51PolicyConfig
    model_class = C51DQN

    def support(self, name: str) -> float:
        """``v_min``, ``v_max`` or ``n_atom``. A model that knows its own is right, whatever the cfg says."""
        return getattr(self.model, name, getattr(self.cfg.model, name))

    def sample_outputs(self, obs: Tensor) -> dict[str, tuple[Tensor, tuple[int, ...]]]:
        shape = (self.action_size, int(self.support("n_atom")))
        return {**super().sample_outputs(obs), "distribution": (self.model(obs)["distribution"], shape)}

    def update(self, batch: Batch) -> Metrics:
        with torch.no_grad():
            following = _of_action(self.target_model(batch.next_obs)["distribution"], self.next_action(batch))
            target = project(following, batch.reward, batch.discount, self.support("v_min"), self.support("v_max"))
        output = self.model(batch.obs)
        cross_entropy = -(target * (_of_action(output["distribution"], batch.action) + 1e-8).log()).sum(-1)
        loss = self.descend(cross_entropy, batch)
        return {"total_loss": loss, "q_value": pick(output["logit"], batch.action).mean(), "td_error": cross_entropy}
