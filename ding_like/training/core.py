"""A policy together with the cfg and the spaces that give its inputs and outputs their meaning."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from ding_like.config.common import Config
from ding_like.envs.spaces import Actions, Observations
from ding_like.policy.base import Policy
from ding_like.policy.inputs import Inputs

Act = Callable[[np.ndarray], np.ndarray]  # from stored observations to the policy's actions


class Core:
    def __init__(
        self,
        policy_class: type[Policy],
        config: Config,
        observation_space: gym.Space,
        action_space: gym.Space,
        model: nn.Module | None = None,
    ) -> None:
        self.config = config
        self.observations = Observations(observation_space)
        self.actions = Actions(action_space, config.env.act_scale)
        if config.action_kinds == ("continuous",) and not self.actions.bounded:
            raise ValueError(
                f"{config.algorithm} needs finite action bounds, but {action_space} has infinite ones. "
                "Give the space real bounds, or use PPOF, A2C or PG."
            )
        inputs = Inputs(self.observations, config.env, config.policy.gamma)
        self.policy: Any = policy_class(config.policy, model, inputs=inputs)
        self.replay: Any = None  # kept from one `train` call to the next

    def acting(self, deterministic: bool, seed: int) -> Act:
        """The policy as a function. Its noise is its own, so using it does not change how training goes on."""
        generator = None if deterministic else torch.Generator(self.policy.device).manual_seed(seed)
        return lambda obs: self.policy.act(obs, generator)

    @property
    def evaluates_greedily(self) -> bool:
        return getattr(self.config.policy, "deterministic_eval", True)
