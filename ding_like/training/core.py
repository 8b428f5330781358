"""A policy together with the cfg and the spaces that give its inputs and outputs their meaning."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from ding_like.config.common import Config
from ding_like.envs.actions import Actions
from ding_like.envs.group import EnvGroup
from ding_like.envs.interface import Interface
from ding_like.envs.opening import open_group
from ding_like.envs.source import EnvSource
from ding_like.envs.space_tree import put_together
from ding_like.policy.base import Policy
from ding_like.policy.inputs import Inputs
from ding_like.policy.q_actor_critic import QACPolicy

Act = Callable[[np.ndarray], np.ndarray]  # from stored observations to the policy's actions


@dataclass(frozen=True)
class Acting:
    """A policy as a function: greedy, or with noise from ``generator``."""

    policy: Policy
    generator: torch.Generator | None

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.policy.act(obs, self.generator)


class Core:
    def __init__(
        self, policy_class: type[Policy], config: Config, interface: Interface, model: nn.Module | None = None
    ) -> None:
        self.config, self.interface, self.observations = config, interface, interface.observations
        self.actions = Actions(interface.action_space, config.env.act_scale)
        if issubclass(policy_class, QACPolicy) and not self.actions.bounded:
            raise ValueError(
                f"{config.algorithm} needs finite action bounds, but {interface.action_space} has infinite ones. "
                "Give the space real bounds, or use PPOF, A2C or PG."
            )
        inputs = Inputs(self.observations, config.env, config.policy.gamma)
        self.policy: Any = policy_class.suited_to(config.policy)(config.policy, model, inputs=inputs)
        self.replay: Any = None  # kept from one `train` call to the next

    def acting(self, deterministic: bool, seed: int) -> Act:
        """Its noise is its own, so using it does not change how training goes on."""
        generator = None if deterministic else torch.Generator(self.policy.device).manual_seed(seed)
        return Acting(self.policy, generator)

    def act_on_batch(self, obs: Any, masks: np.ndarray | None = None) -> Any:
        """Greedy actions for many observations, both in the form that a dataset has."""
        actions = self.actions.split(self.policy.act(self.observations.rows(obs, masks)))
        return put_together(self.actions.space, actions)

    def envs(
        self, source: EnvSource, size: int, context: str | None = None, debug: bool = False, *, render: bool = False
    ) -> AbstractContextManager[EnvGroup]:
        return open_group(source, size, context, debug, render=render, timeout=self.config.env.step_timeout)

    def cut(self) -> None:
        """The rollouts to come do not continue those before."""
        self.policy.inputs.cut()
        if self.replay is not None:
            self.replay.cut()

    def evaluation_clock(self) -> tuple[int, int]:
        """How far training is, and the period of evaluations, in the same unit."""
        cfg = self.config.policy.eval.evaluator
        if cfg.eval_env_steps:
            return self.policy.counters.env_step, cfg.eval_env_steps
        return self.policy.iteration, cfg.eval_freq

    @property
    def evaluates_greedily(self) -> bool:
        return getattr(self.config.policy, "deterministic_eval", True)
