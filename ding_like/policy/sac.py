"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018), and its form for discrete actions."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from ding_like.config.continuous import SACPolicyConfig
from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model import DiscreteQAC
from ding_like.model.layers import Obs, output_layer
from ding_like.ops.distributions import pick, squashed_gaussian
from ding_like.ops.statistics import weighted_mean
from ding_like.policy.base.actor_critic import (
    CategoricalActorBase,
    SquashedGaussianActorBase,
    init_small,
    make_optimizers,
)
from ding_like.policy.base.policy import ReplayPlan
from ding_like.policy.common.critics import min_q, min_q_table, q_and_losses, q_tables
from ding_like.policy.common.temperature import Temperature

# Discrete SAC's default target entropy, as a share of that of a uniform choice among the allowed actions. The paper's
# 0.98 leaves the actor almost random.
_TARGET_ENTROPY_SHARE = 0.3


class SACPolicy(SquashedGaussianActorBase[SACPolicyConfig]):
    """SAC for continuous actions. The action is tanh(mu + sigma * noise), and there are two critics."""

    schema = SACPolicyConfig
    takes_preset_networks = True
    takes_cost_limit = True

    def setup(self) -> None:
        super().setup()
        if self.cfg.learn.target_entropy is None:
            self.target_entropy = self.action_size * self.cfg.learn.target_entropy_per_action

    def replay_plan(self) -> ReplayPlan:
        plan = super().replay_plan()
        return plan._replace(random_steps=0) if self.cfg.model.use_sde and self.cfg.collect.use_sde_at_warmup else plan

    def update(self, batch: Batch) -> Metrics:
        """One gradient step. It gets compiled, so it must not read a tensor's value: see ``Policy.update``.

        ``batch.reward`` is the n-step sum, normalised as the cfg says. ``batch.discount`` is 0 after a true end, and
        else gamma ** n. Each optimiser's ``minimize`` changes only its own weights.
        """
        learn = self.cfg.learn
        alpha = self.temperature()  # detached
        next_noise, noise = batch.noise.unbind(1)  # standard normal, [B, A] each; drawn outside the compiled code

        # Target: the soft value of the next state, from a sampled action and the lower of the target critics.
        # The log-probability includes the correction for tanh.
        with torch.no_grad():
            next_action, next_log_prob = squashed_gaussian(*self.gaussian(batch.next_obs), next_noise)
            next_value = min_q(self.target_model, batch.next_obs, next_action) - alpha * next_log_prob
            target = batch.reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error, or its cross-entropy. Only prioritised replay gives weights.
        q, losses = q_and_losses(self.model, batch.obs, batch.action, target)  # [critics, B] and [B]
        td_error = q - target
        critic_loss = weighted_mean(losses, batch.get("weight"))
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean(), "td_error": td_error}

        if self.update_actor:  # at every `actor_update_freq`-th update
            # Actor loss: maximise the lower critic's value of a reparameterised action, plus the entropy bonus.
            action, log_prob = squashed_gaussian(*self.gaussian(batch.obs), noise)
            actor_loss = (alpha * log_prob - min_q(self.model, batch.obs, action)).mean()
            if self.cfg.is_fine_tuned:
                actor_loss = actor_loss + self.anchor_loss(batch, td_error)
            self.actor_optimizer.minimize(actor_loss)

            # Temperature loss: alpha falls while the entropy is above its target, and rises while it is below.
            # The target is -A by default. The parameter is log(alpha) or, without `log_space`, alpha itself.
            entropy = -log_prob.detach().mean()
            if learn.auto_alpha:
                self.alpha_optimizer.minimize(self.temperature.parameter * (entropy - self.target_entropy))
                self.temperature.keep_non_negative()
            metrics |= {"actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}

        # Polyak step of the target critics. The actor has no target.
        self.target_model.update(learn.target_theta, every=learn.target_update_freq)
        return metrics


class DiscreteSACPolicy(CategoricalActorBase[SACPolicyConfig]):
    """SAC for discrete actions (Christodoulou, 2019), where every expectation over actions is an exact sum."""

    schema = SACPolicyConfig
    takes_preset_networks = True
    takes_cost_limit = True

    def model_arguments(self) -> dict[str, Any]:
        continuous = ("action_space", "use_sde", "sde_log_std_init", "n_atom", "hyperspherical")
        return {key: value for key, value in self.cfg.model if key not in continuous}

    def build_model(self) -> nn.Module:
        model = super().build_model()
        if isinstance(model, DiscreteQAC):
            init_small(output_layer(model.actor_head), self.cfg.learn.init_w)
        return model

    def setup(self) -> None:
        learn = self.cfg.learn
        self.actor_optimizer, self.critic_optimizer = make_optimizers(
            self, learn.learning_rate_policy, learn.learning_rate_q
        )
        self.target_model = TargetNetwork(self.model, self.critic_optimizer)
        self.temperature = Temperature(learn.alpha, log_space=learn.log_space, learned=learn.auto_alpha).to(self.device)
        if learn.auto_alpha:
            self.alpha_optimizer = Adam(self.temperature.parameters(), learn.learning_rate_alpha)

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        alpha = self.temperature()

        # Target: the soft value of the next state, from the lower of the target critics.
        with torch.no_grad():
            next_q, next_entropy = self.expected_q_and_entropy(
                self.target_model, batch.next_obs, batch.get("next_mask")
            )
            next_value = next_q + alpha * next_entropy
            target = batch.reward + batch.discount * next_value

        # Critic loss: each critic's squared TD error.
        q = torch.stack([pick(table, batch.action) for table in q_tables(self.model, batch.obs)])  # [critics, B]
        td_error = q - target
        critic_loss = weighted_mean(td_error.square().sum(0), batch.get("weight"))
        self.critic_optimizer.minimize(critic_loss)
        metrics = {"critic_loss": critic_loss, "q_value": q.mean(), "td_error": td_error}

        if self.update_actor:
            # Actor loss: maximise the expected value of the lower critic, plus the entropy bonus.
            expected_q, entropies = self.expected_q_and_entropy(self.model, batch.obs, batch.get("mask"))
            actor_loss = -(expected_q + alpha * entropies).mean()
            if self.cfg.is_fine_tuned:
                actor_loss = actor_loss + self.anchor_loss(batch, td_error)
            self.actor_optimizer.minimize(actor_loss)

            # Temperature loss: alpha falls while the entropy is above its target, and rises while it is below.
            entropy = entropies.detach().mean()
            if learn.auto_alpha:
                excess = entropy - self.target_entropy(batch.get("mask"))
                self.alpha_optimizer.minimize(self.temperature.parameter * excess)
                self.temperature.keep_non_negative()
            metrics |= {"actor_loss": actor_loss, "entropy": entropy, "alpha": alpha}

        # Polyak step of the target critics.
        self.target_model.update(learn.target_theta, every=learn.target_update_freq)
        return metrics

    def expected_q_and_entropy(self, critics: nn.Module, obs: Obs, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """The lower critic's values averaged over the actor's distribution, and that distribution's entropy."""
        with torch.no_grad():
            q = min_q_table(critics, obs)
        log_prob = self.categorical.masked_logits(self.logit(obs), mask).log_softmax(-1)
        prob = log_prob.exp()
        return (prob * q).sum(-1), -(prob * log_prob).sum(-1)

    def target_entropy(self, mask: Tensor | None) -> Tensor | float:
        if self.cfg.learn.target_entropy is not None:
            return self.cfg.learn.target_entropy
        uniform_entropy = math.log(self.categorical.sizes[0]) if mask is None else mask.float().sum(-1).log().mean()
        return _TARGET_ENTROPY_SHARE * uniform_entropy
