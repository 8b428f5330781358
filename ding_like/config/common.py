"""The parts of a cfg that every algorithm has."""

import functools
import math
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import AfterValidator, Field, TypeAdapter, ValidationError, create_model, field_validator, model_validator

from ding_like.config import env_kwargs
from ding_like.config.models import ShapeConfig
from ding_like.config.numbers import Count, EnvCount, Fraction, Natural, NonNegative, Positive, Repeats, StepCount
from ding_like.config.section import Role, Section, section
from ding_like.config.tree import Tree
from ding_like.utils.errors import UsageError
from ding_like.utils.limits import MOST_REPEATS

ActionKind = Literal["discrete", "multi-discrete", "continuous", "hybrid"]
ActScale = bool | Literal["log"]
ImageInput = Literal["pixels", "raw", "flat"]
DeviceName = Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?)$")]

_Limit = Annotated[float, Field(gt=-math.inf, allow_inf_nan=True)]

FROM_THE_ACTIONS = (Role.STRUCTURAL, Role.INITIAL)  # the roles of `policy.action_space`

SAMPLE_EFFICIENT = "sample_efficient"  # the value of cfg.preset for envs whose steps are what costs

_WRAPPERS = ("default", "mujoco_default", "gym_hybrid_default", "atari_default")


def _check_wrappers(value: Any) -> str | list[Callable[..., Any]]:
    if value in _WRAPPERS:
        return value
    if isinstance(value, list) and all(map(callable, value)):  # pydantic would dump a dataclass as a dict
        return [functools.partial(each) if is_dataclass(type(each)) else each for each in value]
    raise UsageError(
        f"give one of {', '.join(_WRAPPERS)}, or a list of functions from env to env. "
        "A file cannot name a wrapper; on the command line, use --env-wrapper"
    )


def _check_compile(value: Any) -> bool | str:
    if isinstance(value, bool) or value == "auto":
        return value
    raise UsageError("give 'auto', True or False")


def _check_preset(value: Any) -> bool | str | None:
    if value is None or value == SAMPLE_EFFICIENT:
        return value
    try:
        return TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise UsageError(f"give True, False or {SAMPLE_EFFICIENT!r}") from None


class Norm(Section):
    """Normalisation by running statistics: ``env.norm_obs`` and ``env.norm_reward``."""

    use_norm: bool = False


def _check_info_keys(keys: Any) -> Any:
    if isinstance(keys, list | dict) and (taken := set(keys) & {"return", "std", "episodes", "iter", "success_rate"}):
        raise UsageError(f"the metric of {taken.pop()!r} would take the name of one that every run has")
    return keys


class EnvConfig(Section):
    """``cfg.env``: which env, how many copies, how it is evaluated, and how its values are scaled."""

    plumbing = ("manager", "fram_stack")

    env_id: Annotated[str | None, Role.INITIAL] = None
    kwargs: Annotated[dict[str, Any] | None, AfterValidator(env_kwargs.checked), Role.INITIAL, Role.NOT_INHERITED] = {}
    collector_env_num: EnvCount = 4
    evaluator_env_num: EnvCount = 4
    n_evaluator_episode: Repeats = 4
    stop_value: Annotated[float, Field(allow_inf_nan=True)] | None = None
    n_confirm_episode: Annotated[int, Field(ge=2, le=MOST_REPEATS)] = 48
    n_confirm_step: Annotated[int, Field(ge=0, le=MOST_REPEATS)] = 20_000
    confirm_margin: NonNegative = 3.0
    max_eval_steps: Count | None = None
    info_keys: Annotated[list[str], AfterValidator(_check_info_keys)] = []
    cost_limit: Annotated[_Limit | dict[str, _Limit] | None, AfterValidator(_check_info_keys)] = None
    step_timeout: Annotated[float, Field(gt=0, allow_inf_nan=True)] = 600.0
    act_scale: Annotated[ActScale, Role.STRUCTURAL] = False
    rew_clip: Annotated[bool, Role.REPLAY, Role.LEARNING] = False
    reward_scale: Annotated[Positive, Role.LEARNING] = 1.0
    norm_obs: Annotated[Norm, Role.STRUCTURAL, Role.LEARNING] = section(Norm)
    norm_reward: Annotated[Norm, Role.STRUCTURAL, Role.LEARNING] = section(Norm)
    env_wrapper: Annotated[Any, AfterValidator(_check_wrappers), Role.ENV_OUTPUT] = "default"
    frame_stack: Annotated[StepCount | None, Role.ENV_OUTPUT] = None
    flatten_obs: Annotated[bool, Role.STRUCTURAL, Role.INITIAL] = True
    image_input: Annotated[ImageInput, Role.STRUCTURAL, Role.INITIAL, Role.LEARNING] = "pixels"
    image_side: Annotated[Count | None, Role.STRUCTURAL, Role.INITIAL] = None
    image_frames: Annotated[Count | None, Role.STRUCTURAL, Role.INITIAL] = None
    action_mask: Annotated[bool, Role.ENV_OUTPUT] = True
    teams: Annotated[list[list[str | int]] | None, Role.ENV_OUTPUT] = None
    competitive: Annotated[bool | None, Role.ENV_OUTPUT] = None
    global_state: Annotated[bool, Role.ENV_OUTPUT] = True
    backend: Annotated[Literal["local", "envpool", "ray"], Role.NOT_INHERITED] = "local"
    envs_per_actor: Count = 1
    cpus_per_actor: NonNegative = 0.0

    @property
    def costs(self) -> dict[str, float]:
        """The limit of each info key that is summed over episodes. One of infinity is only summed."""
        stated = self.cost_limit if isinstance(self.cost_limit, dict | None) else {"cost": self.cost_limit}
        return {"cost": math.inf} | (stated or {})

    @property
    def cost_limits(self) -> dict[str, float]:
        return {key: limit for key, limit in self.costs.items() if limit < math.inf}

    @field_validator("stop_value")
    @classmethod
    def _not_nan(cls, value: float | None) -> float | None:
        if value is not None and math.isnan(value):
            raise UsageError("give a return, or inf to never stop early")
        return value


class EvaluatorConfig(Section):
    """``cfg.policy.eval.evaluator``: how often training evaluates the policy."""

    plumbing = ("cfg_type", "type", "render", "figure_path", "n_episode", "stop_value", "return_env_info")

    eval_freq: Count = 1000
    eval_env_steps: Count | None = None
    adaptive: bool = False


class Eval(Section):
    """``cfg.policy.eval``: evaluation during training."""

    plumbing = ("render",)

    evaluator: EvaluatorConfig = section(EvaluatorConfig)


class Learn(Section):
    """``cfg.policy.learn``: the keys of the update that every algorithm has."""

    plumbing: ClassVar[tuple[str, ...]] = (
        *("learner", "hook", "resume_training", "reparameterization"),
        *("nstep", "nstep_return", "weight_decay", "multi_gpu"),
    )

    batch_size: Count = 64
    ignore_done: Annotated[bool, Role.REPLAY] = False
    lr_scheduler: tuple[Count, NonNegative] | None = None


class Collect(Section):
    """``cfg.policy.collect``: how experience is collected."""

    plumbing = ("collector", "collector_logit", "unroll_len")


class Buffer(Section):
    """``cfg.policy.other.replay_buffer``: a uniform replay buffer."""

    plumbing = ("max_use",)

    replay_buffer_size: Count = 10_000


class PriorityBuffer(Buffer):
    """A replay buffer that is prioritised if ``cfg.policy.priority`` is on."""

    alpha: Fraction = 0.6
    beta: Fraction = 0.4
    anneal_step: Count = 100_000
    compact: bool = False  # store each observation once


class PolicyConfig(Section):
    """``cfg.policy``: the keys that every algorithm has."""

    plumbing: ClassVar[tuple[str, ...]] = (
        *("type", "cfg_type", "on_policy", "multi_gpu", "multi_agent", "bp_update_sync", "traj_len_inf"),
        *("transition_with_policy_data", "priority", "priority_IS_weight", "recompute_adv", "nstep_return"),
        *("command", "unroll_len"),
    )
    always_idle: ClassVar[tuple[str, ...]] = ()  # keys of the whole cfg that have no effect on the algorithm

    cuda: Annotated[bool | None, Role.DEVICE, Role.NOT_LEARNING] = None
    device: Annotated[DeviceName | None, Role.DEVICE, Role.NOT_LEARNING] = None
    compile: Annotated[Any, AfterValidator(_check_compile), Role.NOT_LEARNING] = "auto"
    model: Annotated[ShapeConfig, Role.STRUCTURAL, Role.INITIAL]
    learn: Learn
    eval: Annotated[Eval, Role.NOT_LEARNING] = section(Eval)

    @property
    def is_fine_tuned(self) -> bool:
        fine_tuning = vars(self).get("fine_tuning")
        return bool(fine_tuning and fine_tuning.actor)

    @property
    def uses_hindsight(self) -> bool:
        return "hindsight" in vars(self) and vars(self)["hindsight"].strategy is not None

    @property
    def gamma(self) -> float:
        """The discount factor, which DI-engine keeps in a different section for each family. BC has none."""
        sections = (self, self.learn, getattr(self, "collect", None))
        return next((vars(each)["discount_factor"] for each in sections if hasattr(each, "discount_factor")), 1.0)

    @classmethod
    def action_keys(cls, action_space: str) -> dict[str, str]:
        """The dotted keys that follow from actions being 'discrete', 'continuous' or 'hybrid'."""
        keys = {"action_space": action_space} if "action_space" in cls.model_fields else {}
        model: Any = cls.model_fields["model"].annotation
        heads = get_args(model.model_fields["action_space"].annotation) if "action_space" in model.model_fields else ()
        if heads:  # SAC's and DDPG's models have their own word for continuous actions, which they list first
            keys["model.action_space"] = action_space if action_space in heads else heads[0]
        return keys

    @classmethod
    def nested(cls, tree: Tree) -> Tree:
        """A user's whole cfg in the nested layout, where the algorithm also takes another."""
        return tree


class ReplayLearn(Learn):
    """``learn`` of an algorithm that takes ``update_per_collect`` gradient steps after each rollout."""

    update_per_collect: Repeats = 1


class ReplayCollect(Collect):
    """``collect`` of an algorithm that stores ``n_sample`` steps in its replay buffer at a time."""

    n_sample: Count = 1
    overlap: bool = False
    min_discount_factor: Annotated[Fraction | None, Role.REPLAY] = None


class ReplayOther(Section):
    """``cfg.policy.other``: the replay buffer."""

    replay_buffer: Annotated[PriorityBuffer, Role.REPLAY] = section(PriorityBuffer)


class ReplayPolicyConfig(PolicyConfig):
    """``cfg.policy`` of the online algorithms that learn from a replay buffer of transitions."""

    random_collect_size: Natural = 0
    nstep: Annotated[StepCount, Role.REPLAY] = 1
    priority: Annotated[bool, Role.REPLAY] = False
    priority_IS_weight: Annotated[bool, Role.REPLAY] = True
    model: ShapeConfig = section(ShapeConfig)
    learn: ReplayLearn = section(ReplayLearn)
    collect: ReplayCollect = section(ReplayCollect)
    other: ReplayOther = section(ReplayOther)


_Strategy = Literal["future", "final", "episode"]


class FineTuningConfig(Section):
    """``cfg.policy.fine_tuning``, for an agent whose ``policy_state_dict`` is an offline agent's."""

    actor: Annotated[str | None, Role.STRUCTURAL, Role.INITIAL] = None  # JSON that describes its network
    critic_steps: Annotated[Natural, Role.INITIAL] = 2000
    release_steps: Annotated[Count, Role.INITIAL] = 20_000


class ReplayFineTuning(FineTuningConfig):
    """``cfg.policy.fine_tuning`` of the agents that learn from replay."""

    anchor_episodes: Annotated[Natural, Role.STRUCTURAL, Role.INITIAL] = 0


class HindsightConfig(Section):
    """``cfg.policy.hindsight``, which may also be given as a strategy's name, or as True or False."""

    strategy: Annotated[_Strategy | None, Role.REPLAY] = None
    share: Fraction = 0.8

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in get_args(_Strategy):
            raise UsageError("must be 'future', 'final', 'episode', True, or False to turn it off")
        if isinstance(value, bool | str | None):
            return {"strategy": "future" if value is True else value or None}
        return value


class OffPolicyConfig(ReplayPolicyConfig):
    """The schema that a new off-policy algorithm starts from: only the keys that the training loop reads."""

    action_space: Annotated[Literal["discrete", "continuous"], *FROM_THE_ACTIONS] = "discrete"
    discount_factor: Annotated[Fraction, Role.REPLAY] = 0.99


class Config(Section):
    """A whole cfg. ``for_algorithm`` makes the subclass of each algorithm."""

    plumbing: ClassVar[tuple[str, ...]] = ("wandb_logger", "type", "cfg_type")
    algorithm: ClassVar[str]
    always_idle: ClassVar[tuple[str, ...]] = ()  # that of ``policy``

    exp_name: Annotated[Annotated[str, Field(min_length=1)] | None, Role.NOT_INHERITED] = None
    seed: Annotated[Natural, Role.INITIAL, Role.NOT_INHERITED, Role.LEARNING] = 0
    preset: Annotated[Any, AfterValidator(_check_preset), Role.INITIAL, Role.NOT_INHERITED] = None
    env: EnvConfig = section(EnvConfig)
    policy: Annotated[PolicyConfig, Role.LEARNING]

    @classmethod
    def nested(cls, tree: Tree) -> Tree:
        return cls.policy_schema().nested(tree)

    def replay_keys(self, filled_with: Tree) -> tuple[str, ...]:
        """The keys that must be as in the cfg that has filled a replay buffer. It holds the costs that had a limit."""
        stored = EnvConfig(cost_limit=filled_with["env"].get("cost_limit")).cost_limits
        return self.keys_with(Role.REPLAY) + ("env.cost_limit",) * bool(self.env.cost_limits.keys() - stored.keys())

    @classmethod
    def policy_schema(cls) -> type[PolicyConfig]:
        schema: Any = cls.model_fields["policy"].annotation
        return schema

    @classmethod
    def for_algorithm(cls, algorithm: str, policy_schema: type[PolicyConfig]) -> "type[Config]":
        """This schema under another name and with another ``policy`` section; itself, if it has those already."""
        if getattr(cls, "algorithm", None) == algorithm and cls.policy_schema() is policy_schema:
            return cls
        schema = create_model(cls.__name__, __base__=cls, policy=(policy_schema, section(policy_schema)))
        schema.made_by = functools.partial(cls.for_algorithm, algorithm, policy_schema)
        schema.algorithm = algorithm
        schema.always_idle = policy_schema.always_idle
        return schema
