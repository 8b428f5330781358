"""The default search spaces of ``tune``, as Optuna distributions."""

import copy
from typing import Any

from ding_like.config.presets.search_spaces import LogRange
from ding_like.experiments.job import agent_class
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra


def search_space(agent: Any, step: int = 100_000) -> dict[str, Any]:
    """Dotted cfg keys, each with a list of choices or an Optuna distribution. ``step`` is a trial's budget."""
    distributions = require_extra("optuna.distributions", "tune", "Tuning")
    step = whole("step", step)
    agent = agent_class(agent)
    if not agent.search_space:
        raise UsageError(f"{agent.__name__} has no search_space. Give it one, or pass tune(space=...).")

    def for_optuna(values: Any) -> Any:
        if not isinstance(values, LogRange):
            return copy.copy(values)
        if values.of_budget:
            return distributions.IntDistribution(max(int(values.low * step), 1), int(values.high * step), log=True)
        return distributions.FloatDistribution(values.low, values.high, log=True)

    return {key: for_optuna(values) for key, values in agent.search_space.items()}
