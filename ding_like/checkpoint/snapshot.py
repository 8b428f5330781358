"""Snapshots: what, beside a checkpoint, it takes to finish a ``train`` call."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from ding_like.checkpoint.train_args import TrainArgs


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
