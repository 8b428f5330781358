"""Plots of the learning curves of many runs."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.experiments.statistics import bootstrap_interval, interquartile_mean
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, atomic, user_path

AXES = {"env_step": "env steps", "train_iter": "gradient steps", "seconds": "seconds"}
_MOST_POINTS = 200


def plot(runs: Any, path: PathLike = "curves.png", *, axis: str | None = None) -> Path:
    """Plot the learning curves of runs.

    ``runs`` lists run folders, or maps labels to such lists, each of which is drawn as one curve with an interval.
    ``axis`` is 'env_step', 'train_iter' or 'seconds'; by default env steps, unless a run is offline.
    """
    if axis not in (None, *AXES):
        raise UsageError(f"axis must be one of {', '.join(AXES)}, not {axis!r}.")
    from matplotlib.backend_bases import FigureCanvasBase

    suffix = user_path(path).suffix
    if suffix and suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise UsageError(f"A picture cannot be a {suffix} file. Use .png, .svg or .pdf.")
    groups = runs if isinstance(runs, Mapping) else {str(folder): folder for folder in _as_list(runs)}
    folders = [folder for group in groups.values() for folder in _as_list(group)]
    if not (groups and all(map(_as_list, groups.values()))):
        raise UsageError("Give at least one run's folder, and one for each label.")
    if empty := [folder for folder in folders if not len(evaluations(folder, "seconds"))]:
        raise UsageError(f"{empty[0]} is not the folder of a run with evaluations: see its metrics.csv.")
    axis = axis or ("env_step" if all(RunFolder(each).rows()[-1]["env_step"] for each in folders) else "train_iter")
    curves = {str(label): [evaluations(folder, axis) for folder in _as_list(group)] for label, group in groups.items()}
    draw_panels({"": curves}, user_path(path), axis)
    return user_path(path)


def _as_list(folders: Any) -> list[PathLike]:
    return [folders] if isinstance(folders, str | Path) else list(folders)


def evaluations(folder: PathLike, axis: str) -> np.ndarray:
    """A run's learning curve, as rows of (value of ``axis``, evaluation return)."""
    return np.array([[row[axis], row["eval_return"]] for row in RunFolder(folder).rows() if "eval_return" in row])


def mean_curve(curves: Sequence[np.ndarray]) -> np.ndarray:
    """Rows of (step, the runs' IQM, its interval's two ends). A run that has stopped keeps its last evaluation."""
    steps = np.unique(np.concatenate(curves)[:, 0])
    steps = steps if len(steps) <= _MOST_POINTS else np.linspace(steps[0], steps[-1], _MOST_POINTS)
    returns = np.column_stack([np.interp(steps, *curve.T) for curve in curves])
    return np.column_stack([steps, interquartile_mean(returns), list(map(bootstrap_interval, returns))])


def draw_panels(panels: Mapping[str, Mapping[str, Sequence[np.ndarray]]], path: Path, axis: str) -> None:
    """Draw each group's ``mean_curve``. An empty curve stands for a failed run, and marks its whole group."""
    from matplotlib.figure import Figure  # not pyplot, which would choose a backend for the user's process

    columns = min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    figure = Figure(figsize=(2 + 4.5 * columns, 4 * rows), layout="constrained")
    for index, (title, groups) in enumerate(panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        lines = {}
        for number, (label, runs) in enumerate(groups.items()):
            curves = [curve for curve in runs if len(curve)]
            steps, mean, low, high = mean_curve(curves).T if curves else np.zeros((4, 0))
            colour = f"C{number % 10}"
            if failed := len(runs) - len(curves):
                label += f": {failed} of {len(runs)} runs FAILED"
            else:
                axes.fill_between(steps, low, high, color=colour, alpha=0.15, linewidth=0)
            marker = "." if len(steps) < 30 else ""
            (lines[label],) = axes.plot(steps, mean, color=colour, marker=marker, linestyle=":" if failed else "-")
        axes.set(xlabel=AXES[axis], ylabel="evaluation return (IQM, 95% interval)")
        axes.set_title(title, parse_math=False)
        axes.grid(alpha=0.3)
        for text in axes.legend(lines.values(), lines, loc="lower right").get_texts():
            text.set_parse_math(False)
    with atomic(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:] or "png", dpi=110)
