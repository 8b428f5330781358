"""The definition of an agent that was saved before."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from ding_like.spec.base import Definition, PathText
from ding_like.spec.model import Model
from ding_like.utils.errors import UsageError


class PretrainedAgent(Definition):
    """An agent that was saved before."""

    agent_type: Literal["SAC", "PPO", "A2C", "DDPG", "DQN"] = Field(alias="type")
    path: Path
    """What `save` was given."""
    tesorboard_run_directory: PathText | None = None  # spelt as in ReLeSO
    """The name under which it goes on logging."""

    def get_next_tensorboard_experiment_name(self) -> str | None:
        return self.tesorboard_run_directory or super().get_next_tensorboard_experiment_name()

    def get_agent(self, environment: Any, normalizer_divisor: int = 1) -> Model:  # noqa: ARG002
        fields = {name: getattr(self, name) for name in Definition.model_fields}
        changes: Any = {name: value for name, value in fields.items() if value is not None}
        model = Model.load(self.path, environment, **changes)
        found = vars(model.definition)["agent_type"]
        if found != self.agent_type:
            raise UsageError(f"type is {self.agent_type!r}, but {self.path} holds an agent of type {found!r}.")
        self.get_logger().info("Loaded a %s agent from %s.", found, self.path)
        model.log_name = self.tesorboard_run_directory or model.log_name
        return model
