"""Model-based offline policy optimisation (Yu et al., 2020): SAC in a learned model that charges for its doubt."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from ding_like.config.offline import MOPOPolicyConfig
from ding_like.data.batch import Batch
from ding_like.offline.models.dynamics import Dynamics
from ding_like.offline.policies.cql import OfflineSACPolicy

# Given the previous actions (at first, the step's own) and a step of the model, changes its reward and end.
Rules = Callable[[Tensor, Batch], None]


class MOPOPolicy(OfflineSACPolicy):
    schema: ClassVar[Any] = MOPOPolicyConfig

    def setup(self) -> None:
        super().setup()
        dynamics = Dynamics(self.cfg.dynamics, self.inputs.layout, self.action_size, self.device, self.compile)
        self.dynamics = self.parts["dynamics"] = dynamics

    @torch.no_grad()
    def model_rollout(self, obs: Tensor, rules: Rules | None = None) -> Batch:
        """Short rollouts from stored observations, as rows for a replay buffer."""
        cfg, steps = self.cfg.rollout, []
        previous = None
        for _ in range(cfg.length):
            step = self.dynamics.sample(obs, self.choose(obs, self.generator), self.generator)
            if rules:
                rules(step.action if previous is None else previous, step)
            reward = step.reward - cfg.penalty * step.uncertainty
            discount = self.cfg.gamma * ~step.terminated
            steps.append(Batch(obs=obs, action=step.action, reward=reward, next_obs=step.next_obs, discount=discount))
            obs, previous = step.next_obs[~step.terminated], step.action[~step.terminated]
            if not len(obs):
                break
        return Batch({name: torch.cat([step[name] for step in steps]) for name in steps[0]})
