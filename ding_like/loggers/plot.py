"""The plot of a run's learning curve."""

import math
from pathlib import Path

import numpy as np

from ding_like.loggers.base import Row
from ding_like.utils.files import atomic


def draw_curve(path: Path, rows: list[Row], title: str, stop_value: float, axis: str) -> None:
    from matplotlib.figure import Figure  # not pyplot, which would choose a backend for the user's process

    def columns(*names: str) -> np.ndarray:
        return np.array([[row[name] for name in names] for row in rows if names[-1] in row]).reshape(-1, len(names)).T

    figure = Figure(figsize=(7, 4))
    figure.subplots_adjust(left=0.12, right=0.97, bottom=0.13, top=0.91)
    axes = figure.subplots()
    online = axis == "env_step"
    if online:
        axes.plot(*columns(axis, "train_return"), color="0.6", linewidth=1, label="training (exploring)")
    steps, mean, std = columns(axis, "eval_return", "eval_std")
    if len(steps):
        axes.plot(steps, mean, marker=".", color="C0", label="evaluation, with standard deviation")
        axes.fill_between(steps, mean - std, mean + std, color="C0", alpha=0.2, linewidth=0)
    if len(steps) and -math.inf < stop_value < mean.max() + 10 * np.ptp(mean):  # one far off would flatten the curve
        axes.axhline(stop_value, color="C2", linestyle="--", linewidth=1, label="stop value")
    axes.set(xlabel="env steps" if online else "gradient steps", ylabel="return")
    axes.set_title(title, parse_math=False)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with atomic(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
