"""A policy together with the cfg and the spaces that give its inputs and outputs their meaning."""

import io
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import torch
from torch import nn

from ding_like.config.common import Config
from ding_like.config.resolve import as_tree
from ding_like.config.tree import merge
from ding_like.envs.factory import EnvFactory
from ding_like.envs.opening import open_vec_env
from ding_like.envs.spaces.actions import Actions
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.envs.spaces.tree import put_together
from ding_like.envs.vector.vec_env import VecEnv
from ding_like.policy.base.actor_critic import QACPolicy
from ding_like.policy.base.policy import Policy
from ding_like.policy.common.preprocessing import Preprocessor
from ding_like.utils.errors import UsageError

Act = Callable[[np.ndarray], np.ndarray]  # from stored observations to the policy's actions


@dataclass(frozen=True)
class Acting:
    """A policy as a function: greedy, or with noise from ``generator``."""

    policy: Policy
    generator: torch.Generator | None

    def __call__(self, obs: np.ndarray) -> np.ndarray:
        return self.policy.act(obs, self.generator)


class AgentState:
    def __init__(
        self, policy_class: type[Policy], config: Config, env_spaces: EnvSpaces, model: nn.Module | None = None
    ) -> None:
        self.config, self.env_spaces, self.observations = config, env_spaces, env_spaces.observations
        self.actions = Actions(env_spaces.action_space, config.env.act_scale)
        if issubclass(policy_class, QACPolicy) and not self.actions.bounded:
            raise UsageError(
                f"{config.algorithm} needs finite action bounds, but {env_spaces.action_space} has infinite ones. "
                "Give the space real bounds, or use PPOF, A2C or PG."
            )
        inputs = Preprocessor(self.observations, config.env, config.policy.gamma)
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
        self, source: EnvFactory, size: int, context: str | None = None, debug: bool = False, *, render: bool = False
    ) -> AbstractContextManager[VecEnv]:
        return open_vec_env(source, size, context, debug, render=render, timeout=self.config.env.step_timeout)

    def cut(self) -> None:
        """The rollouts to come do not continue those before."""
        self.policy.inputs.cut()
        if self.replay is not None:
            self.replay.end_episodes()

    def evaluation_clock(self) -> tuple[int, int]:
        """How far training is, and the period of evaluations, in the same unit."""
        cfg = self.config.policy.eval.evaluator
        if cfg.eval_env_steps:
            return self.policy.counters.env_step, cfg.eval_env_steps
        return self.policy.iteration, cfg.eval_freq

    @property
    def evaluates_greedily(self) -> bool:
        return getattr(self.config.policy, "deterministic_eval", True)


def serialize_policy(core: AgentState) -> bytes:
    config = type(core.config).parse(merge(as_tree(core.config), {"policy": {"device": "cpu", "compile": False}}))
    parts = (type(core.policy), config, core.env_spaces, core.policy.model)
    torch.save((parts, core.policy.inputs.state_dict()), buffer := io.BytesIO(), pickle_module=cloudpickle)
    return buffer.getvalue()


def deserialize_policy(content: bytes) -> AgentState:
    """Only for bytes that this program has made: they are code."""
    parts, statistics = torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)
    with torch.random.fork_rng([]):
        core = AgentState(*parts)
    core.policy.inputs.load_state_dict(statistics)
    return core
