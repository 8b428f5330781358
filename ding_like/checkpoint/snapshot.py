"""Snapshots: what, beside a checkpoint, it takes to finish a ``train`` call."""

import math
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self


@dataclass(frozen=True)
class TrainArgs:
    """The arguments of one ``train`` call, checked."""

    step: int
    max_seconds: float | None = None
    patience: int | None = None
    n_iter_log_show: int = sys.maxsize
    n_iter_save_ckpt: int = sys.maxsize
    save_seconds: float = 60
    collector_env_num: int = 1
    evaluator_env_num: int = 1
    context: str | None = None
    debug: bool = False
    tensorboard: bool = False
    use_rnd: bool = False  # whether random network distillation adds to the rewards
    demonstrations: dict[str, Any] | None = None  # their ``BoundDataset.dataset_ref``
    demo_share: float = 0.0
    evaluates: bool = True
    shows_progress: bool = True

    def describe_end(self, stop_value: float) -> str:
        """A sentence for the log on what will end the call."""
        if not self.evaluates:
            return f"It ends after {self.step:,} steps."
        ends = [f"when a return of {stop_value:g} is confirmed"] if stop_value < math.inf else []
        ends += [f"after {self.max_seconds:g} s"] if self.max_seconds else []
        ends += [f"after {self.patience} evaluations without a gain"] if self.patience else []
        if not ends:
            return f"It ends after {self.step:,} steps; max_seconds=, patience= or cfg.env.stop_value end it sooner."
        return f"It ends {', '.join(ends)}, or after {self.step:,} steps."


@dataclass
class TrainProgress:
    """How far one ``train`` call has come."""

    first_step: int
    first_iter: int
    # When each periodic task was last done: in iterations or, for `evaluated`, by the evaluator's clock.
    evaluated: int
    logged: int
    saved: int
    earlier_seconds: float = 0.0  # of the run's earlier calls
    seconds: float = 0.0
    logged_step: int | None = None  # the step of its latest row
    without_gain: int = 0  # evaluations in a row
    best_step: int | None = None  # the step of this call's best checkpoint
    ended: str | None = None  # why, once it has
    solved: bool = False
    wandb: dict[str, str] | None = None  # the entity, project and id of its wandb run
    eval_steps: dict[str, int] = field(default_factory=dict)  # see ``EvalBudget``
    best_needs_score: bool = False  # whether the best checkpoint's value is from episodes that chose it


@dataclass(frozen=True)
class Snapshot:
    """The part of a checkpoint that only ``resume`` needs."""

    args: TrainArgs
    progress: TrainProgress
    rows: int  # of metrics.csv
    random: dict[str, Any]  # the states of the random generators
    returns: list[float]  # of the latest training episodes
    update_remainder: int  # see ``ReplayLoop``
    replay: dict[str, Any] | None  # the buffer's state, and the list of its files
    loop: dict[str, Any] = field(default_factory=dict)  # see ``PolicyLoop.state_dict``

    # Version 1 of the format has other names for four of the fields.

    def to_stored(self) -> dict[str, Any]:
        args = asdict(self.args)
        args["curious"] = args.pop("use_rnd")
        stored = {"plan": args, "standing": asdict(self.progress), "owed": self.update_remainder, "loop": self.loop}
        return stored | {"rows": self.rows, "random": self.random, "returns": self.returns, "replay": self.replay}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> Self:
        args = dict(stored["plan"])
        args["use_rnd"] = args.pop("curious")
        return cls(
            args=TrainArgs(**args),
            progress=TrainProgress(**stored["standing"]),
            update_remainder=stored["owed"],
            loop=stored.get("loop", {}),
            **{name: stored[name] for name in ("rows", "random", "returns", "replay")},
        )
