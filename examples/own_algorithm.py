"""Add an algorithm of your own: QR-DQN (Dabney et al., 2018), which learns the quantiles of an action's return."""

import torch
from torch import nn

import ding_like
from ding_like.model import DQN
from ding_like.ops import weighted_mean
from ding_like.policy import QLearningBase


class QuantileNetwork(nn.Module):
    """Its arguments are the keys of cfg.policy.model."""

    def __init__(self, action_shape, num_quantiles, **others):
        super().__init__()
        self.output_shape = (action_shape, num_quantiles)
        self.network = DQN(action_shape=action_shape * num_quantiles, dueling=False, **others)

    def forward(self, obs):
        quantiles = self.network(obs)["logit"].unflatten(-1, self.output_shape)  # [B, actions, N]
        return {"logit": quantiles.mean(-1), "quantiles": quantiles}  # acting reads the Q-values under 'logit'


def quantiles_of(output, action):
    """Each row's quantiles for its action, [B, N]."""
    quantiles = output["quantiles"]
    return quantiles.gather(1, action.view(-1, 1, 1).expand(-1, 1, quantiles.shape[2])).squeeze(1)


class QRDQNPolicy(QLearningBase):
    """The base class makes `optimizer` and `target_model`, and explores epsilon-greedily."""

    schema = QLearningBase.schema.with_keys({"model.num_quantiles": 16, "learn.kappa": 1.0})
    model_class = QuantileNetwork
    action_kinds = ("discrete",)

    def setup(self):
        super().setup()
        n = self.cfg.model.num_quantiles
        self.levels = ((torch.arange(n, device=self.device) + 0.5) / n).unsqueeze(1)

    def update(self, batch):
        learn = self.cfg.learn

        # Target: the target network's quantiles for the online network's next action.
        with torch.no_grad():
            next_action = self.greedy(batch.next_obs, batch.get("next_mask"))
            next_quantiles = quantiles_of(self.target_model(batch.next_obs), next_action)
            target = batch.reward.unsqueeze(1) + batch.discount.unsqueeze(1) * next_quantiles

        # Loss: the quantile Huber loss of each predicted quantile against each target, [B, N, N].
        quantiles = quantiles_of(self.model(batch.obs), batch.action)
        error = target.unsqueeze(1) - quantiles.unsqueeze(2)
        clipped = error.abs().clamp(max=learn.kappa)
        huber = clipped * (error.abs() - 0.5 * clipped) / learn.kappa
        losses = ((self.levels - (error < 0).float()).abs() * huber).mean(2).sum(1)
        loss = weighted_mean(losses, batch.get("weight"))
        self.optimizer.minimize(loss)

        self.target_model.update(learn.target_tau, every=learn.target_update_freq)
        spread = (quantiles[:, -1] - quantiles[:, 0]).mean()
        return {"total_loss": loss, "return_spread": spread, "td_error": losses}


@ding_like.register
class QRDQNAgent(ding_like.Agent):
    algorithm = "QRDQN"
    policy_class = QRDQNPolicy
    presets = ding_like.DQNAgent.presets
    search_space = ding_like.DQNAgent.search_space | {"policy.model.num_quantiles": [8, 16, 32]}


if __name__ == "__main__":
    agent = QRDQNAgent("CartPole-v1", cfg={"policy.compile": True})
    result = agent.train(step=200_000)
    print(result.solved, agent.best.batch_evaluate(n_evaluator_episode=20).eval_value)
