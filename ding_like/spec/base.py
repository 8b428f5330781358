"""What all definitions share."""

import logging
import multiprocessing
import os
import time
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from ding_like.agent.online import Agent
from ding_like.config.tree import Tree
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.spec.extractors import Extractor, PretrainedExtractor, make_extractor
from ding_like.spec.fields import Fraction, LearningRate, Natural, NetworkKwargs, PolicyName, Strict
from ding_like.spec.model import Model
from ding_like.utils.errors import UsageError

PathText = Annotated[str, Field(min_length=1), BeforeValidator(lambda v: os.fspath(v) if isinstance(v, Path) else v)]


def _stamp() -> str:
    return time.strftime("%Y-%m-%d_%H-%M-%S")


def _run_name() -> str:
    stamp, slurm = _stamp(), {key.removeprefix("SLURM_"): os.environ[key] for key in os.environ if "SLURM_" in key}
    if not slurm.get("CLUSTER_NAME"):
        return stamp
    if int(slurm.get("ARRAY_TASK_COUNT") or 1) > 1:
        return f"{slurm.get('ARRAY_JOB_ID')}/{slurm.get('ARRAY_TASK_ID')}_{stamp}"
    return f"{stamp}_{slurm.get('JOB_ID')}"


def _folder(location: str) -> Path:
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
        """The folder that a ``save_location`` stands for, which is made."""
        (path := _folder(v)).mkdir(parents=True, exist_ok=True)
        return path

    @field_validator("save_location", mode="before")
    @classmethod
    def _stamped(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str):
            return value
        try:
            return _folder(value) if info.context else cls.convert_to_pathlib_add_datetime(value)
        except OSError as error:
            raise UsageError(f"the folder cannot be made ({error})") from None

    def get_logger(self) -> logging.Logger:
        is_shared = "multiprocessing" in (self.logger_name or "")
        return multiprocessing.get_logger() if is_shared else logging.getLogger(self.logger_name)

    def set_logger_name_recursively(self, logger_name: str) -> None:
        """Also of the definitions that the fields of a subclass hold."""
        self.logger_name, pending = logger_name, [value for _, value in self]
        while pending:
            if isinstance(value := pending.pop(), list | tuple):
                pending += value
            elif hasattr(value, "set_logger_name_recursively"):
                value.set_logger_name_recursively(logger_name)

    def get_next_tensorboard_experiment_name(self) -> str | None:
        return None if self.tensorboard_log is None else f"{self.tensorboard_log}_{_stamp()}"

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:
        """``environment`` is a Gymnasium env, vector env or id, or has ``get_gym_environment()``.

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
    def _supported(cls, value: Any) -> Any:
        if unknown := [key for key in value or () if key not in cls.kwargs_schema.model_fields]:
            raise UsageError(f"{unknown[0]!r} is not supported; give {', '.join(cls.kwargs_schema.model_fields)}")
        cls.kwargs_schema.model_validate(value or {})
        return value

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.cfe_weights and not self.use_custom_feature_extractor:
            raise UsageError("cfe_weights needs use_custom_feature_extractor: 'resnet18' or 'mobilenet_v2'")
        return self

    def get_additional_kwargs(self, **kwargs: Any) -> dict[str, Any]:
        """The fields as Stable-Baselines3's constructors name them, with ``kwargs`` laid over them."""
        own = ("agent_type", "logger_name", "save_location", "use_custom_feature_extractor")
        fields = {name: value for name, value in self if name not in own and not name.startswith("cfe_")}
        fields["policy_kwargs"] = dict(self.policy_kwargs or {})
        if self.use_custom_feature_extractor:
            options = {"network_type": self.use_custom_feature_extractor, "without_linear": self.cfe_without_linear}
            fields["policy_kwargs"]["features_extractor_class"] = PretrainedExtractor
            fields["policy_kwargs"]["features_extractor_kwargs"] = {**options, "logger": self.get_logger()}
        return fields | kwargs

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:  # noqa: ARG002
        for field, needs in self._idle_fields().items():
            if getattr(self, field) != type(self).model_fields[field].default:
                self.get_logger().warning("%s has no effect without %s.", field, needs)
        self.get_logger().info("Making a %s agent in %s.", vars(self)["agent_type"], self.save_location)
        return Model.from_definition(self.model_copy(), environment)

    # What an algorithm defines.

    def _idle_fields(self) -> dict[str, str]:
        """Those that other fields have switched off, and what each needs."""
        return {} if self.use_custom_feature_extractor else {"cfe_without_linear": "use_custom_feature_extractor"}

    def policy_cfg(self, n_env: int, rate: float) -> Tree:
        """The agent's ``cfg.policy``, as dotted keys."""
        raise NotImplementedError

    def _networks(self, env_spaces: EnvSpaces, extractor: Extractor, kwargs: Any) -> Any:
        raise NotImplementedError

    @property
    def _has_own_cnn(self) -> bool:
        """That CNN ends in a wide layer, so fewer follow it by default."""
        return self.policy == "CnnPolicy" and not self.use_custom_feature_extractor

    def build_networks(self, env_spaces: EnvSpaces, *, pretrained: bool) -> Any:
        """Without ``pretrained``, the trunk's weights are left to a checkpoint."""
        trunk = self.use_custom_feature_extractor, self.cfe_without_linear, self.cfe_weights, pretrained
        extractor = make_extractor(self.policy, env_spaces.observations, *trunk, self.get_logger())
        return self._networks(env_spaces, extractor, self.kwargs_schema.model_validate(self.policy_kwargs or {}))
