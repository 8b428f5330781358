"""The results of many runs, and their statistics over seeds."""

import math
import re
import statistics
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ding_like.experiments.curves import draw_panels, evaluations
from ding_like.utils import notebook
from ding_like.utils.files import PathLike, atomic, user_path, write_json

FORMAT_VERSION = 2  # of all that experiments store
_RESAMPLES = 2000
_HEADER = ["Env", "Agent", "Score (IQM)", "95% interval", "Solved", "Failed", "Seconds to solve", "Steps"]


def interquartile_mean(scores: Any) -> Any:
    """The IQM along the last axis: the mean without the lowest and highest quarter, each rounded down."""
    ordered = np.sort(scores)
    n = ordered.shape[-1]
    cut = n // 4
    return ordered[..., cut : n - cut].mean(-1)


def bootstrap_interval(scores: list[float]) -> tuple[float, float]:
    """The 95% percentile bootstrap confidence interval of the interquartile mean."""
    resampled = np.random.default_rng(0).choice(scores, (_RESAMPLES, len(scores)))
    low, high = np.percentile(interquartile_mean(resampled), [2.5, 97.5])
    return float(low), float(high)


@dataclass(frozen=True)
class RunResult:
    """The result of one run of ``compare``. One that has failed has an ``error``, and no figures.

    Attributes:
        agent, env, seed: Which run it is.
        folder: The run's folder, which ``ding_like.load`` opens.
        score: The mean return of its best checkpoint, on fresh episodes.
        solved: Whether it stopped because ``cfg.env.stop_value`` was confirmed.
        env_step: The env steps that it took.
        seconds: The time of training and its evaluations.
        overhead_seconds: The rest of the time from the start of its process until ``train`` returned.
        error: Why it failed.
        refused: Whether that error is a mistake in what was asked, such as an agent unfit for the env.
    """

    agent: str
    env: str
    seed: int
    folder: Path
    score: float | None = None
    solved: bool = False
    env_step: int | None = None
    seconds: float | None = None
    overhead_seconds: float | None = None
    error: str | None = None
    refused: bool = False


@dataclass(frozen=True)
class Summary:
    """One agent's results on one env, over seeds. Failed runs have no score, and count as never solved.

    Attributes:
        runs, failed, solved: How many runs there were, how many failed, and how many solved the task.
        score: The interquartile mean of the runs' scores.
        interval: Its 95% bootstrap confidence interval, given two scores or more.
        seconds, env_step: The medians until the task was solved. None unless over half of the runs solved it.
    """

    agent: str
    env: str
    runs: int
    failed: int
    solved: int
    score: float | None
    interval: tuple[float, float] | None
    seconds: float | None
    env_step: float | None


def _summary(runs: list[RunResult]) -> Summary:
    def median_until_solved(name: str) -> float | None:
        median = statistics.median(getattr(run, name) if run.solved else math.inf for run in runs)
        return median if median < math.inf else None

    scores = [run.score for run in runs if run.score is not None]
    return Summary(
        agent=runs[0].agent,
        env=runs[0].env,
        runs=len(runs),
        failed=len(runs) - len(scores),
        solved=sum(run.solved for run in runs),
        score=float(interquartile_mean(scores)) if scores else None,
        interval=bootstrap_interval(scores) if len(scores) > 1 else None,
        seconds=median_until_solved("seconds"),
        env_step=median_until_solved("env_step"),
    )


@dataclass(frozen=True)
class Results:
    """The results of ``compare``. Printing them gives the table, and a notebook shows that and the curves.

    Attributes:
        runs: A ``RunResult`` for each agent, env and seed.
    """

    runs: list[RunResult]

    def _groups(self) -> list[list[RunResult]]:
        groups: dict[tuple[str, str], list[RunResult]] = {}
        for run in self.runs:
            groups.setdefault((run.env, run.agent), []).append(run)
        return list(groups.values())

    @property
    def summaries(self) -> list[Summary]:
        """A ``Summary`` for each agent and env."""
        return list(map(_summary, self._groups()))

    def plot(self, path: PathLike) -> None:
        """A panel for each env, with each agent's median evaluation and its range over the seeds."""
        panels: dict[str, dict[str, list[np.ndarray]]] = {}
        for runs in self._groups():
            curves = [evaluations(run.folder, "env_step") for run in runs]
            panels.setdefault(runs[0].env, {})[runs[0].agent] = curves
        draw_panels(panels, user_path(path), "env_step")

    def __str__(self) -> str:
        rows = [_HEADER, *(list(map(_as_markdown, _cells(row))) for row in self.summaries)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        rows.insert(1, ["-" * width for width in widths])
        return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)

    def _repr_html_(self) -> str:
        failures = [f"{run.agent} on {run.env}, seed {run.seed}: {run.error}" for run in self.runs if run.error]
        with tempfile.TemporaryDirectory() as scratch:
            self.plot(path := Path(scratch, "curves.png"))
            curves = notebook.picture(path, "The learning curves")
        table = notebook.table(map(_cells, self.summaries), _HEADER)
        return notebook.block(table, *map(notebook.paragraph, failures), curves)

    def as_json(self) -> dict[str, Any]:
        runs = [asdict(run) | {"folder": str(run.folder)} for run in self.runs]
        return {"summaries": list(map(asdict, self.summaries)), "runs": runs}

    def write(self, folder: Path) -> None:
        write_json(folder / "results.json", {"format_version": FORMAT_VERSION, **self.as_json()})
        with atomic(folder / "results.md") as scratch:
            scratch.write_text(f"{self}\n", "utf-8")
        self.plot(folder / "curves.png")


def _as_markdown(text: str) -> str:
    return re.sub(r"[\\|*`<\[]", r"\\\g<0>", " ".join(text.split()))


def _cells(row: Summary) -> list[str]:
    def number(value: float | None, layout: str) -> str:
        return "-" if value is None else format(value, layout)

    score = [number(row.score, ".5g"), "{:.5g} to {:.5g}".format(*row.interval) if row.interval else "-"]
    counts = [f"{row.solved}/{row.runs}", str(row.failed)]
    return [row.env, row.agent, *score, *counts, number(row.seconds, ".1f"), number(row.env_step, ",.0f")]
