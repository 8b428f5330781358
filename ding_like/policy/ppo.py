"""Proximal policy optimisation (Schulman et al., 2017) on fresh rollouts."""

import copy
import math
from contextlib import nullcontext
from typing import Any

import torch
from torch import Generator, Tensor, nn

from ding_like.config.policy_gradient import PPOFPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.learn.target_network import TargetNetwork
from ding_like.learn.trainable import Metrics
from ding_like.model import PPOFModel
from ding_like.model.layers import Obs, action_size, blank
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy_gradient import PolicyGradientBase
from ding_like.policy.common.advantages import as_tensors, in_chunks
from ding_like.policy.common.exploration import CorrelatedNoise, RepeatedActions
from ding_like.policy.common.recurrence import Recurrence
from ding_like.policy.common.rnd import RND
from ding_like.utils.errors import UsageError

LARGEST_LOG_RATIO = 20  # beyond it a ratio would overflow, and one stale row would ruin the weights
_FIRST_CORRELATION = 0.7
_LEAST_PACE = 0.02
_CHANGE_OF_PACE = 0.6, 1.2  # the least and the most, after one rollout


class PPOFPolicy(PolicyGradientBase[PPOFPolicyConfig]):
    """PPO, which makes several passes over each rollout."""

    schema = PPOFPolicyConfig
    takes_preset_networks = True
    model_class = PPOFModel
    extra_names: tuple[str, ...] = ("log_prob",)
    takes_recurrent_model = True
    takes_cost_limit = True

    def model_arguments(self) -> dict[str, Any]:
        arguments = {**super().model_arguments(), "popart_head": self.cfg.learn.value_norm == "popart"}
        if count := self.cfg.action_levels:
            size = action_size(arguments["action_shape"])
            arguments |= {"action_space": "discrete", "action_shape": [count] * size if size > 1 else count}
        return arguments

    def build_model(self) -> nn.Module:
        model = super().build_model()
        if (log_sigma := self.cfg.learn.init_log_sigma) is not None:
            if not (found := [each for name, each in model.named_parameters() if name.endswith("log_sigma_param")]):
                raise UsageError("cfg.policy.learn.init_log_sigma needs a Gaussian whose sigma_type is 'independent'.")
            nn.init.constant_(found[0], log_sigma)
        return model

    def setup(self) -> None:
        learn = self.cfg.learn
        self.make_optimizer(learn.value_norm, eps=learn.eps, weight_decay=learn.weight_decay, clip_norm=learn.grad_norm)
        self.rnd = RND(self.cfg.rnd, self.preprocessor, self.device)  # `train(reward_model='rnd')` also uses it
        self.magnet = TargetNetwork(self.model, self.optimizer) if learn.magnet_weight else None
        if learn.max_kl:
            self.pace = torch.ones((), device=self.device)  # the share of the learning rate that the actor gets
        if self.cfg.collect.action_repeat > 1:
            if self.recurrence or self.preprocessor.observations.mask_size:
                raise UsageError("With memory or action masks, each step is a choice. Leave collect.action_repeat out.")
            self.extra_names = (*type(self).extra_names, "is_choice")

    def start_exploring(self, n_env: int) -> None:
        super().start_exploring(n_env)
        if self.cfg.collect.correlated_steps:
            self.explore_with(CorrelatedNoise(n_env, self.action_size, 0, self.generator))
            self._scheduled_step = -1
        if (repeat := self.cfg.collect.action_repeat) > 1:
            example = self.greedy(blank(self.obs_shape, n_env, self.device)).detach()
            self.exploration_noise = RepeatedActions(example, repeat, self.generator)

    def update_schedules(self) -> None:
        """Drifting noise finds what takes several steps to pay. It also biases the gradient, so it fades."""
        if type(noise := self.exploration_noise) is CorrelatedNoise and self._scheduled_step != self.counters.env_step:
            self._scheduled_step = self.counters.env_step
            left = 1 - self._scheduled_step / self.cfg.collect.correlated_steps
            noise.correlation.fill_(_FIRST_CORRELATION * min(max(2 * left, 0), 1))

    def explore_with_extras(self, obs: Obs, generator: Generator, mask: Tensor | None) -> tuple[Tensor, Batch]:
        action, extras = super().explore_with_extras(obs, generator, mask)
        if isinstance(noise := self.exploration_noise, RepeatedActions) and noise.serves(generator):
            action, extras["is_choice"] = noise.hold(action)
        elif self.cfg.collect.action_repeat > 1:
            extras["is_choice"] = torch.ones_like(extras.log_prob, dtype=torch.bool)
        return action, extras

    def learn_rollout(self, rollout: Rollout, learner: Learner, batch_size: int) -> None:
        learn = self.cfg.learn
        steps = as_tensors(rollout, self.device)
        if self.lagrangian:
            steps["reward"] = self.lagrangian.penalized(steps)
        if "bonus" not in steps and self.rnd.applies_to(rollout, is_first=not self.counters.cycle):
            steps["bonus"] = self.rnd.bonus(rollout, self.generator)
        if self.magnet:
            steps["bonus"] = steps.get("bonus", 0) + self._pull_of_magnet(steps)
        rows = self.advantages(rollout, steps)
        if len(_choices(rows).action):
            with self.optimizer.slowed(float(self.pace)) if learn.max_kl else nullcontext():
                self._run_epochs(rows, steps, learner, batch_size)
            if learn.max_kl:
                self._adapt_pace(_choices(rows), learn.max_kl)
        self.finish_rollout(rollout)

    def _run_epochs(self, rows: Batch, steps: Batch, learner: Learner, batch_size: int) -> None:
        learn = self.cfg.learn
        for epoch in range(learn.epoch_per_collect):
            if epoch and learn.recompute_adv:
                # The critic's units, and the values to which it is clipped, stay those of the first epoch.
                fresh = self.returns(steps, self.cfg.collect.gae_lambda)
                rows = Batch(rows, advantage=fresh.advantage, target=self.value_scale.encode(fresh.returns))
            kl_before = learner.total("approx_kl") if learn.target_kl else None
            minibatches = self.run_epoch(_choices(rows), learner, batch_size)
            if learn.target_kl:
                kl_after = learner.total("approx_kl")
                if kl_after is None:
                    raise UsageError("cfg.policy.learn.target_kl needs update() to return 'approx_kl'.")
                if kl_after - (kl_before or 0) > learn.target_kl * minibatches:
                    break

    def _adapt_pace(self, rows: Batch, max_kl: float) -> None:
        """With many actions and little noise, clipping does not keep a policy near the one that has collected."""
        columns = Batch({name: rows[name][None] for name in ("obs", "action", "state") if name in rows})
        log_ratio = (_log_probs(self, columns)[0] - rows.log_prob).clamp(max=LARGEST_LOG_RATIO)
        kl = max(float((log_ratio.exp() - 1 - log_ratio).mean()), 1e-9)
        least, most = _CHANGE_OF_PACE
        self.pace.mul_(min(max(math.sqrt(max_kl / kl), least), most)).clamp_(_LEAST_PACE, 1)

    def _pull_of_magnet(self, steps: Batch) -> Tensor:
        """A reward that penalises the KL divergence from a slowly moving copy of the policy (Perolat et al., 2021).

        In a contest, plain gradients circle round an equilibrium. This damps that, and costs nothing once at rest.
        """
        assert self.magnet
        earlier = copy.copy(self)
        earlier.model = self.magnet.module
        log_ratio = steps.log_prob - _log_probs(earlier, steps)
        self.magnet.update(self.cfg.learn.magnet_rate)
        return -self.cfg.learn.magnet_weight * log_ratio.clamp(-5, 5)  # for continuous actions it has no bound

    def update(self, batch: Batch) -> Metrics:
        learn = self.cfg.learn
        clip = learn.clip_ratio
        logit, value = self.logit_and_value(batch.obs)
        log_prob, entropies = self.distribution.log_prob_entropy(logit, batch.get("mask"), batch.action)

        # Policy loss: the clipped surrogate objective.
        log_ratio = (log_prob - batch.log_prob).clamp(max=LARGEST_LOG_RATIO)
        ratio = log_ratio.exp()
        advantage = standardize(batch.advantage) if learn.adv_norm else batch.advantage
        policy_loss = -torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage).mean()

        # Value loss: the squared error against the GAE return. With `value_clip`, nothing is gained by moving further
        # than `clip` from the value that the critic had before.
        squared_error = (value - batch.target).square()
        if learn.value_clip:
            clipped = batch.value + (value - batch.value).clamp(-clip, clip)
            squared_error = torch.maximum(squared_error, (clipped - batch.target).square())
        value_loss = 0.5 * squared_error.mean()

        entropy = entropies.mean()
        loss = policy_loss + learn.value_weight * value_loss - learn.entropy_weight * entropy
        self.optimizer.minimize(loss)
        metrics = {"total_loss": loss, "policy_loss": policy_loss, "value_loss": value_loss, "entropy": entropy}
        return metrics | {"approx_kl": (ratio.detach() - log_ratio.detach()).mean() - 1}


def _choices(rows: Batch) -> Batch:
    """Those at which the policy has chosen an action, and not repeated one."""
    return rows.rows(rows.is_choice.nonzero()[:, 0]) if "is_choice" in rows else rows


@torch.no_grad()
def _log_probs(policy: PPOFPolicy, steps: Batch) -> Tensor:
    """Of the actions that were taken, [T, N]."""

    def log_prob(rows: Batch) -> Tensor:
        features = Recurrence(policy.model).step(rows.obs, rows.state)[0] if policy.recurrence else rows.obs
        return policy.log_prob_entropy(Batch(rows, obs=features))[0]

    columns = {name: steps[name] for name in ("obs", "action", "state") if name in steps}
    return in_chunks(log_prob, policy.preprocessor, **columns)
