"""Model-based offline policy optimisation (Yu et al., 2020)."""

from collections.abc import Callable

import torch
from torch import Tensor

from ding_like.config.offline import MOPOPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.trainable import Metrics
from ding_like.offline.models.dynamics import Dynamics
from ding_like.ops.distributions import squashed_gaussian
from ding_like.policy.base.actor_critic import SquashedGaussianActorBase
from ding_like.policy.common.critics import min_q, q_values

# Known reward and termination functions. Given the previous actions (at first, the step's own) and a step of the
# dynamics model, it overwrites that step's `reward` and `terminated`.
StepRules = Callable[[Tensor, Batch], None]


class MOPOPolicy(SquashedGaussianActorBase[MOPOPolicyConfig]):
    """MOPO: SAC on rollouts of a learned dynamics model, with an uncertainty penalty on their rewards."""

    schema = MOPOPolicyConfig
    loop = "model_rollouts"

    def setup(self) -> None:
        super().setup()
        observations = self.preprocessor.observations
        self.dynamics = Dynamics(self.cfg.dynamics, observations, self.action_size, self.device, self.compile)

    def further_bytes(self, transition_bytes: int, activation_bytes: int) -> dict[str, int]:  # noqa: ARG002
        cfg = self.cfg.rollout
        key = "kept" if cfg.kept > cfg.starts else "starts"
        return {f"policy.rollout.{key}": cfg.kept * cfg.starts * cfg.length * transition_bytes}

    @torch.no_grad()
    def model_rollout(self, obs: Tensor, rules: StepRules | None = None) -> Batch:
        """Short rollouts in the dynamics model from stored observations, as rows for a replay buffer."""
        cfg = self.cfg.rollout
        steps = []
        previous_action = None
        for _ in range(cfg.length):
            step = self.dynamics.sample(obs, self.decide(obs, None, self.generator).action, self.generator)
            if rules:
                rules(step.action if previous_action is None else previous_action, step)
            reward = step.reward - cfg.penalty * step.uncertainty
            discount = self.cfg.gamma * ~step.terminated
            steps.append(Batch(obs=obs, action=step.action, reward=reward, next_obs=step.next_obs, discount=discount))
            obs = step.next_obs[~step.terminated]
            previous_action = step.action[~step.terminated]
            if not len(obs):
                break
        return Batch({name: torch.cat([step[name] for step in steps]) for name in steps[0]})

    def update(self, batch: Batch) -> Metrics:
        """SAC's update, on a batch that is mostly from ``model_rollout``."""
        learn = self.cfg.learn
        alpha = self.temperature()
        next_noise, noise = batch.noise.unbind(1)

        # Target: the soft value of the next state, from a sampled action and the lower of the target critics.
        with torch.no_grad():
            next_action, next_log_prob = squashed_gaussian(*self.gaussian(batch.next_obs), next_noise)
            next_value = min_q(self.target_model, batch.next_obs, next_action) - alpha * next_log_prob
            target = batch.reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error.
        q = torch.stack(q_values(self.model, batch.obs, batch.action))  # [critics, B]
        critic_loss = (q - target).square().sum(0).mean()
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean()}

        if self.update_actor:
            # Actor loss: maximise the lower critic's value of a reparameterised action, plus the entropy bonus.
            action, log_prob = squashed_gaussian(*self.gaussian(batch.obs), noise)
            actor_loss = (alpha * log_prob - min_q(self.model, batch.obs, action)).mean()
            self.actor_optimizer.minimize(actor_loss)

            # Temperature loss: alpha falls while the entropy is above its target, and rises while it is below.
            entropy = -log_prob.detach().mean()
            if learn.auto_alpha:
                self.alpha_optimizer.minimize(self.temperature.parameter * (entropy - self.target_entropy))
                self.temperature.keep_non_negative()
            metrics |= {"actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}

        # Polyak step of the target critics.
        self.target_model.update(learn.target_theta)
        return metrics

    def bc_loss(self, batch: Batch) -> Tensor:
        return (self.greedy(batch.obs) - batch.action).square().sum(-1)
