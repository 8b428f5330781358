"""What a ``Learner`` needs of the thing that it trains, be that a policy or another model."""

from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import torch
from torch import Generator, Tensor

from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam

Metrics = dict[str, Tensor]


def step_of(counts: Any) -> int:
    """How far a run is: in env steps or, if it is offline and takes none, in gradient steps."""
    return int(counts.get("env_step") or counts["train_iter"])


@dataclass
class Counters:
    env_step: int = 0
    train_iter: int = 0  # gradient steps
    cycle: int = 0  # rounds of collecting and then learning

    @property
    def step(self) -> int:
        return step_of(vars(self))

    def __str__(self) -> str:
        return f"{'env' if self.step == self.env_step else 'gradient'} step {self.step:,}"

    def state_dict(self) -> dict[str, int]:
        return asdict(self)

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.env_step, self.train_iter, self.cycle = state["env_step"], state["train_iter"], state["cycle"]


class Trainable:
    metrics: ClassVar[tuple[str, ...]]  # the scalars that `update` returns
    noise_per_row: tuple[int, ...] | None = None  # the shape of the standard normal draws in `batch.noise`

    def __init__(self, device: torch.device, compile: bool | str, is_large: bool) -> None:
        self.device, self.compile, self.is_large = device, compile, is_large
        self.counters = Counters()
        self.generator = Generator(device)
        self.generator.manual_seed(torch.initial_seed())
        self.parts: dict[str, Any] = {"counters": self.counters}

    def update(self, batch: Batch) -> Metrics:
        """One gradient step. It may depend on ``phase``, but on no other Python value that changes, and it
        reads no tensor's value: it must do the same when replayed as a graph. It may add ``td_error`` [B].
        """
        raise NotImplementedError

    @property
    def phase(self) -> bool:
        """Which of two kinds of update is next."""
        return True

    def after_update(self) -> None:
        """Work that is due only now and then."""

    @property
    def optimizers(self) -> list[Adam]:
        return [part for part in self.parts.values() if isinstance(part, Adam)]

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self.parts.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore, in place, the parts that ``state`` holds."""
        for name, part in self.parts.items():
            if name in state:
                part.load_state_dict(state[name])
