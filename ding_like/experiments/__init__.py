"""Many runs: agents by envs by seeds, tuning and solving, on local processes or on Ray."""

from ding_like.experiments.comparing import compare
from ding_like.experiments.curves import plot
from ding_like.experiments.results import Results, RunResult, Summary
from ding_like.experiments.solving import solve
from ding_like.experiments.trials import search_space
from ding_like.experiments.tuning import Tuned, tune

__all__ = ["Results", "RunResult", "Summary", "Tuned", "compare", "plot", "search_space", "solve", "tune"]
