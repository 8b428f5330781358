"""The stages of a Trainer's schedule: one interface for our fitted models and for the methods of a user's agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor

from ding_like.data.batch import Batch
from ding_like.loggers.base import Row
from ding_like.offline.d2c.base_agent import log_metrics, scalars
from ding_like.offline.d2c.model_files import read_model, restore_model, write_model
from ding_like.offline.models.fitter import ROUND, Fitter
from ding_like.policy.state import AgentState
from ding_like.utils.errors import RunError, UsageTypeError
from ding_like.utils.seeding import seeded_scope

# An agent's methods for a stage: those that take a step, write a summary, save and restore.
HOOKS = {
    "b": ("train_behavior_step", "write_b_train_summary", "save_behavior_model", "restore_behavior_model"),
    "q": ("train_q_step", "write_q_train_summary", "save_q_model", "restore_q_model"),
    "vae_s": ("train_vae_s_step", "write_vaes_train_summary", "save_vae_s_model", "restore_vae_s_model"),
}


class Stage:
    """One stage of a Trainer's schedule: something that takes steps, reports and can be saved."""

    key: str
    step = 0
    stride = 1  # the most steps between two checks for a timed save or an interruption
    info: Mapping[str, Any] = {}  # the latest metrics
    uses_global_randomness = False  # whether its draws go on from the process's generators

    def advance(self, steps: int) -> None:
        raise NotImplementedError

    def read_row(self, row: Row) -> None:
        """Take ``step`` and ``info`` from the runner's row of metrics, if ``advance`` does not set them."""

    def write_summary(self, writer: Any) -> None:
        for name, value in scalars(self.info).items():
            writer.add_scalar(name, value, self.step)

    def print_info(self) -> None:
        log_metrics(self.key, self.step, self.info)

    def save(self, prefix: str) -> None:
        raise NotImplementedError

    def restore(self, prefix: str, step: int) -> None:
        raise NotImplementedError


class ModelStage(Stage):
    """A stage that fits one of our models."""

    stride = ROUND

    def __init__(self, key: str, model: Fitter, rows: Batch, agent_state: AgentState, seed: int) -> None:
        self.key = key
        self._model = model
        self._rows = rows
        self._agent_state = agent_state
        self._seed = seed
        self._has_data = False
        self._generator_state: Tensor | None = None  # of a restored model that is not finished

    def advance(self, steps: int) -> None:
        with seeded_scope(self._model, self._seed + self.step):
            if not self._has_data:
                self._model.set_data(self._rows, self._seed)
                self._has_data = True
                if self._generator_state is not None:  # it is seeded once a round, and a save may fall within one
                    self._model.generator.set_state(self._generator_state)
            self.info = self._model.fit(steps)
        self.step = self._model.counters.train_iter

    def save(self, prefix: str) -> None:
        write_model(Path(f"{prefix}.pth"), self.key, self._model, self._agent_state)

    def restore(self, prefix: str, _step: int) -> None:
        path = Path(f"{prefix}.pth")
        content = read_model(path, self.key)
        restore_model(self._model, content, path)
        self._generator_state = content.get("generator", {}).get(self._model.device.type)
        self.step = self._model.counters.train_iter


class HookStage(Stage):
    """A stage that the user's agent trains with methods of its own, named as in D2C."""

    uses_global_randomness = True

    def __init__(self, key: str, agent: Any) -> None:
        if missing := [name for name in HOOKS[key] if not hasattr(agent, name)]:
            raise UsageTypeError(f"{type(agent).__name__} has {HOOKS[key][0]}, and so also needs {', '.join(missing)}.")
        self.key = key
        self._train, self._write, self._save, self._restore = (getattr(agent, name) for name in HOOKS[key])

    def advance(self, _steps: int) -> None:
        self.info = (self._train(self.step) if self.key == "q" else self._train()) or {}
        self.step += 1

    def write_summary(self, writer: Any) -> None:
        self._write(writer, self.step, self.info)

    def save(self, prefix: str) -> None:
        self._save(prefix)

    def restore(self, prefix: str, step: int) -> None:
        self._restore(prefix)
        self.step = step


class AgentStage(Stage):
    """The agent stage of a user's ``BaseAgent``, which calls its ``train_step``."""

    key = "agent"
    uses_global_randomness = True

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self.step = int(agent.global_step)

    def advance(self, _steps: int) -> None:
        self._agent.train_step()
        self.step += 1
        self.info = getattr(self._agent, "train_info", {})
        if self._agent.global_step != self.step:
            raise RunError(f"{type(self._agent).__name__}.train_step must add 1 to global_step.")

    def write_summary(self, writer: Any) -> None:
        self._agent.write_train_summary(writer)

    def print_info(self) -> None:
        self._agent.print_train_info()

    def save(self, prefix: str) -> None:
        self._agent.save(prefix)

    def restore(self, prefix: str, step: int) -> None:
        self._agent.restore(prefix)
        if not self._agent.global_step:  # its file has weights only
            self._agent.global_step = step
        self.step = int(self._agent.global_step)
