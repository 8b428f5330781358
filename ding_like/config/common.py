"""The parts of a cfg that every algorithm has."""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, field_validator

from ding_like.config.models import ModelConfig
from ding_like.config.section import Count, Fraction, Natural, NonNegative, Positive, Section, section
from ding_like.utils.errors import UsageError

ActionKind = Literal["discrete", "multi-discrete", "continuous", "hybrid"]

_WRAPPERS = ("default", "mujoco_default", "gym_hybrid_default", "atari_default")


def _wrappers(value: Any) -> str | list[Callable[..., Any]]:
    if value in _WRAPPERS or (isinstance(value, list) and all(map(callable, value))):
        return value
    raise UsageError(f"give one of {', '.join(_WRAPPERS)}, or a list of functions from env to env")


def _compile(value: Any) -> bool | str:
    if isinstance(value, bool) or value == "auto":
        return value
    raise UsageError("give 'auto', True or False")


class Norm(Section):
    use_norm: bool = False


class EnvConfig(Section):
    plumbing = ("manager", "fram_stack")

    env_id: str | None = None
    collector_env_num: Count = 4
    evaluator_env_num: Count = 4
    n_evaluator_episode: Count = 4
    stop_value: Annotated[float, Field(allow_inf_nan=True)] | None = None
    n_confirm_episode: Annotated[int, Field(ge=2)] = 48
    max_eval_steps: Count | None = None
    step_timeout: Annotated[float, Field(gt=0, allow_inf_nan=True)] = 600.0
    act_scale: bool = False
    rew_clip: bool = False
    reward_scale: Positive = 1.0
    norm_obs: Norm = section(Norm)
    norm_reward: Norm = section(Norm)
    env_wrapper: Annotated[Any, AfterValidator(_wrappers)] = "default"
    frame_stack: Count | None = None
    action_mask: bool = True
    backend: Literal["local", "envpool", "ray"] = "local"
    envs_per_actor: Count = 1
    cpus_per_actor: NonNegative = 0.0

    @field_validator("stop_value")
    @classmethod
    def _not_nan(cls, value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise UsageError("give a return, or inf to never stop early")
        return value


class EvaluatorConfig(Section):
    plumbing = ("cfg_type", "type", "render", "figure_path", "n_episode", "stop_value", "return_env_info")

    eval_freq: Count = 1000
    eval_env_steps: Count | None = None


class Eval(Section):
    plumbing = ("render",)

    evaluator: EvaluatorConfig = section(EvaluatorConfig)


class Learn(Section):
    plumbing: ClassVar[tuple[str, ...]] = (
        *("learner", "hook", "resume_training", "reparameterization"),
        *("nstep", "nstep_return", "weight_decay", "multi_gpu"),
    )

    batch_size: Count = 64
    ignore_done: bool = False
    lr_scheduler: tuple[Count, NonNegative] | None = None


class Collect(Section):
    plumbing = ("collector", "collector_logit", "unroll_len")


class Buffer(Section):
    plumbing = ("max_use",)

    replay_buffer_size: Count = 10_000


class PriorityBuffer(Buffer):
    alpha: Fraction = 0.6
    beta: Fraction = 0.4
    anneal_step: Count = 100_000
    compact: bool = False  # store each observation once


class PolicyConfig(Section):
    plumbing: ClassVar[tuple[str, ...]] = (
        *("type", "cfg_type", "on_policy", "multi_gpu", "multi_agent", "bp_update_sync", "traj_len_inf"),
        *("transition_with_policy_data", "priority", "priority_IS_weight", "recompute_adv", "nstep_return"),
        *("command", "unroll_len"),
    )

    cuda: bool | None = None
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")] | None = None
    compile: Annotated[Any, AfterValidator(_compile)] = "auto"
    model: ModelConfig
    learn: Learn
    eval: Eval = section(Eval)

    @property
    def gamma(self) -> float:
        """The discount factor, which DI-engine keeps in a different section for each family."""
        raise NotImplementedError


class ReplayPolicyConfig(PolicyConfig):
    """For algorithms that learn from stored transitions."""

    random_collect_size: Natural = 0
    nstep: Count = 1
    priority: bool = False
    priority_IS_weight: bool = True


class Config(Section):
    """A whole cfg. Each algorithm narrows ``policy``."""

    plumbing: ClassVar[tuple[str, ...]] = ("wandb_logger", "type", "cfg_type")
    algorithm: ClassVar[str]
    action_kinds: ClassVar[tuple[ActionKind, ...]]
    always_idle: ClassVar[tuple[str, ...]] = ()  # keys of the shared sections that have no part in the algorithm

    exp_name: Annotated[str, Field(min_length=1)] | None = None
    seed: Natural = 0
    preset: bool | None = None
    env: EnvConfig = section(EnvConfig)
    policy: PolicyConfig

    @classmethod
    def nested(cls, tree: dict[str, Any]) -> dict[str, Any]:
        """A user's cfg in this schema's layout."""
        return tree

    @classmethod
    def action_keys(cls, action_space: str) -> dict[str, str]:  # noqa: ARG003
        """The dotted keys that follow from actions being 'discrete', 'continuous' or 'hybrid'."""
        return {}
