"""Augmented random search (Mania et al., 2018): a linear policy, improved by the returns of perturbed copies."""

from collections import defaultdict

import numpy as np
import torch
from torch import Generator, Tensor

from ding_like.config.random_search import ARSPolicyConfig
from ding_like.data.batch import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.learn.optimizer import Adam
from ding_like.learn.trainable import Metrics
from ding_like.model.layers import Obs
from ding_like.model.linear import LinearActor
from ding_like.ops.statistics import standardize
from ding_like.policy.base.policy import Policy
from ding_like.policy.common.distributions import OutputShapes
from ding_like.policy.common.exploration import WeightNoise
from ding_like.utils.arrays import to_numpy

_BETAS = 0.5, 0.99  # there are few steps, so little is carried over


class ARSPolicy(Policy[ARSPolicyConfig]):
    """Random search. It sees only whole episodes' returns, so no critic or discount can lead it astray."""

    schema = ARSPolicyConfig
    takes_preset_networks = True
    model_class = LinearActor
    action_kinds = ("discrete", "multi-discrete", "continuous")
    loop = "rollouts"
    extra_names = ("trial",)

    def setup(self) -> None:
        self.optimizer = Adam([self.model.weight], self.cfg.learn.learning_rate, betas=_BETAS)
        self._under_way: dict[int, float] = defaultdict(float)  # returns so far, by trial
        self._finished: list[tuple[int, float]] = []

    def model_arguments(self) -> dict:
        return {**super().model_arguments(), "is_discrete": self.action_kind == "discrete"}

    def output_shapes(self, obs: Obs) -> OutputShapes:
        size = self.action_size or sum(self.categorical.sizes)
        return {
            "output": (self.model(obs), (size,)),
            "features": (self.model.features(obs), self.model.weight.shape[1:]),
        }

    def start_exploring(self, n_env: int) -> None:
        self.exploration_noise = WeightNoise(n_env, self.model.weight.shape, self.generator)

    def _action(self, output: Tensor, mask: Tensor | None) -> Tensor:
        return output if self.action_size else self.categorical.highest(output, mask)

    def greedy(self, obs: Obs, mask: Tensor | None = None, /) -> Tensor:
        return self._action(self.model(obs), mask)

    def explore_with_extras(self, obs: Obs, generator: Generator, mask: Tensor | None) -> tuple[Tensor, Batch]:
        features = self.model.features(obs)
        if isinstance(noise := self.exploration_noise, WeightNoise) and noise.serves(generator):
            directions, trials = noise.directions, noise.trials
        else:
            directions = torch.randn(len(features), *self.model.weight.shape, generator=generator, device=self.device)
            trials = torch.zeros(len(features), dtype=torch.int64, device=self.device)
        weights = self.model.weight + self.cfg.collect.noise_sigma * directions
        return self._action((weights * features[:, None]).sum(-1), mask), Batch(trial=trials.clone())

    def learn_rollout(self, rollout: Rollout, learner: Learner, batch_size: int) -> None:  # noqa: ARG002
        """Takes a step whenever ``cfg.learn.batch_size`` episodes have ended, however few steps a rollout has."""
        self.preprocessor.observe_obs(rollout.flat(rollout.obs))
        columns = (rollout.extras["trial"], rollout.reward, rollout.terminated | rollout.truncated)
        for trial, reward, ended in zip(*(to_numpy(rollout.flat(each)).tolist() for each in columns), strict=True):
            self._under_way[trial] += reward
            if ended:
                self._finished.append((trial, self._under_way.pop(trial)))
        while len(self._finished) >= (size := self.cfg.learn.batch_size):
            trials, returns = zip(*self._finished[:size], strict=True)
            del self._finished[:size]
            # Ranks, so that no outlier decides alone. Equal returns have equal ranks.
            ranks = np.sign(np.subtract.outer(returns, returns)).sum(1)
            directions = np.stack([WeightNoise.direction(trial, self.model.weight.shape) for trial in trials])
            rows = {"direction": directions, "rank": ranks.astype(np.float32)}
            with learner.training():
                learner.step(Batch({name: torch.as_tensor(x, device=self.device) for name, x in rows.items()}))

    def update(self, batch: Batch) -> Metrics:
        # The gradient of this loss is the mean direction, weighted by how well each has done.
        along = (batch.direction * self.model.weight).flatten(1).sum(-1)
        loss = -(standardize(batch.rank) * along).mean()
        self.optimizer.minimize(loss)
        return {"weight_norm": self.model.weight.detach().square().mean().sqrt()}
