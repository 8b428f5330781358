"""The base classes of agent definitions: their shared fields, and how a definition becomes a model."""

import logging
import multiprocessing
import os
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from ding_like.agent.online import Agent
from ding_like.config.numbers import Fraction, Natural
from ding_like.config.tree import Tree
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.spec.extractors import PretrainedExtractor, make_extractor
from ding_like.spec.fields import LearningRate, NetworkKwargs, PolicyName, Strict
from ding_like.spec.model import Model
from ding_like.spec.networks import Layers
from ding_like.utils.errors import UsageError

PathText = Annotated[str, Field(min_length=1), BeforeValidator(lambda v: os.fspath(v) if isinstance(v, Path) else v)]


def _timestamp() -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S")


def _run_name() -> str:
    """What ``{}`` in a ``save_location`` becomes: the date and time, with the job's id under Slurm."""
    stamp = _timestamp()
    slurm = {key.removeprefix("SLURM_"): os.environ[key] for key in os.environ if "SLURM_" in key}
    if not slurm.get("CLUSTER_NAME"):
        return stamp
    if int(slurm.get("ARRAY_TASK_COUNT") or 1) > 1:
        return f"{slurm.get('ARRAY_JOB_ID')}/{slurm.get('ARRAY_TASK_ID')}_{stamp}"
    return f"{stamp}_{slurm.get('JOB_ID')}"


def _expand_location(location: str) -> Path:
    return Path(location.replace("{}", _run_name())).expanduser().resolve()


class Definition(Strict):
    """The base class of definitions, as in ReLeSO: where a run's files and logs go."""

    model_config = ConfigDict(validate_assignment=True, populate_by_name=True)

    save_location: Path
    """The folder of the run's files. `{}` becomes the date and time."""
    logger_name: str | None = None
    """The logger that gets the definition's notices."""
    tensorboard_log: PathText | None = None
    """The folder of TensorBoard's logs."""

    @classmethod
    def convert_to_pathlib_add_datetime(cls, v: str) -> Path:
        """Create the folder that a ``save_location`` stands for, and return its path."""
        path = _expand_location(v)
        path.mkdir(parents=True, exist_ok=True)
        return path

    @field_validator("save_location", mode="before")
    @classmethod
    def _resolve_save_location(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        try:
            # `read_definition` passes a context to validate without creating the folder.
            return _expand_location(value) if info.context else cls.convert_to_pathlib_add_datetime(value)
        except OSError as error:
            raise UsageError(f"the folder cannot be made ({error})") from None

    def get_logger(self) -> logging.Logger:
        is_multiprocessing = "multiprocessing" in (self.logger_name or "")
        return multiprocessing.get_logger() if is_multiprocessing else logging.getLogger(self.logger_name)

    def set_logger_name_recursively(self, logger_name: str) -> None:
        """Set ``logger_name`` here, and on any definitions nested in the fields of a subclass."""
        self.logger_name = logger_name
        pending = [value for _, value in self]
        while pending:
            value = pending.pop()
            if isinstance(value, list | tuple):
                pending += value
            elif hasattr(value, "set_logger_name_recursively"):
                value.set_logger_name_recursively(logger_name)

    def get_next_tensorboard_experiment_name(self) -> str | None:
        return None if self.tensorboard_log is None else f"{self.tensorboard_log}_{_timestamp()}"

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:
        """Build the model.

        ``environment`` is a Gymnasium env, vector env or id, or has ``get_gym_environment()``.
        PPO and A2C divide ``n_steps`` by ``normalizer_divisor``.
        """
        raise NotImplementedError


class TrainingDefinition(Definition):
    """The definition of a new agent, with the fields that all algorithms have."""

    agent_class: ClassVar[type[Agent]]
    kwargs_schema: ClassVar[type[NetworkKwargs]]

    policy: PolicyName
    """What reads the observations: nothing, a CNN, or one of these for each part of a Dict."""
    use_custom_feature_extractor: Literal["resnet18", "mobilenet_v2"] | None = None
    """A frozen, pretrained trunk for images."""
    cfe_without_linear: bool = False
    """Leave out the trainable layer after that trunk."""
    cfe_weights: PathText | None = None
    """A file with that trunk's weights, in place of those on the Hugging Face hub."""
    policy_kwargs: dict[str, Any] | None = None
    """The shape of the networks."""
    learning_rate: LearningRate = 1e-3
    """A number, 'lin_<number>', which falls to 0, or a function of the progress that remains, from 1 to 0."""
    gamma: Fraction = 0.99
    """The discount factor."""
    seed: Natural | None = None
    """Fixes the first weights, the env's seeds and all noise."""
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"
    """'auto' is a GPU if there is one."""

    @field_validator("policy_kwargs")
    @classmethod
    def _check_policy_kwargs(cls, value: Any) -> Any:
        if unknown := [key for key in value or () if key not in cls.kwargs_schema.model_fields]:
            raise UsageError(f"{unknown[0]!r} is not supported; give {', '.join(cls.kwargs_schema.model_fields)}")
        cls.kwargs_schema.model_validate(value or {})
        return value

    @model_validator(mode="after")
    def _check_cfe_weights(self) -> Self:
        if self.cfe_weights and not self.use_custom_feature_extractor:
            raise UsageError("cfe_weights needs use_custom_feature_extractor: 'resnet18' or 'mobilenet_v2'")
        return self

    def get_additional_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        """The fields as Stable-Baselines3's constructors name them, overridden by ``kwargs``."""
        not_for_sb3 = ("agent_type", "logger_name", "save_location", "use_custom_feature_extractor")
        fields = {name: value for name, value in self if name not in not_for_sb3 and not name.startswith("cfe_")}
        fields["policy_kwargs"] = dict(self.policy_kwargs or {})
        if self.use_custom_feature_extractor:
            options = {"network_type": self.use_custom_feature_extractor, "without_linear": self.cfe_without_linear}
            fields["policy_kwargs"]["features_extractor_class"] = PretrainedExtractor
            fields["policy_kwargs"]["features_extractor_kwargs"] = {**options, "logger": self.get_logger()}
        return fields | kwargs

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:  # noqa: ARG002
        """Build the model for a Gymnasium env, vector env or id, or for an object with ``get_gym_environment()``.

        PPO and A2C divide ``n_steps`` by ``normalizer_divisor``.
        """
        for field, needs in self._inactive_fields().items():
            if getattr(self, field) != type(self).model_fields[field].default:
                self.get_logger().warning("%s has no effect without %s.", field, needs)
        self.get_logger().info("Making a %s agent in %s.", vars(self)["agent_type"], self.save_location)
        return Model.from_definition(self.model_copy(), environment)

    # What an algorithm defines.

    def _inactive_fields(self) -> dict[str, str]:
        """The fields that currently have no effect, each with the setting that would enable it."""
        return {} if self.use_custom_feature_extractor else {"cfe_without_linear": "use_custom_feature_extractor"}

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        """The agent's ``cfg.policy``, as dotted keys."""
        raise NotImplementedError

    def _networks(self, layers: Layers, kwargs: Any) -> Any:
        raise NotImplementedError

    @property
    def _has_own_cnn(self) -> bool:
        """Whether the extractor is the trainable CNN. It ends in a wide layer, so fewer follow it by default."""
        return self.policy == "CnnPolicy" and not self.use_custom_feature_extractor

    def build_networks(self, env_spaces: EnvSpaces, *, pretrained: bool) -> Any:
        """Build the agent's networks. Without ``pretrained``, a checkpoint must supply the trunk's weights."""
        extractor = make_extractor(self, env_spaces.observations, pretrained=pretrained)
        kwargs = self.kwargs_schema.model_validate(self.policy_kwargs or {})
        return self._networks(Layers(env_spaces, extractor, *kwargs.style()), kwargs)
