"""What a trial is given, and how its learning curve becomes a number."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ding_like.agent.online import Agent
from ding_like.config.resolve import read
from ding_like.config.tree import Tree, flatten, merge, nest, plain
from ding_like.loggers.base import Row
from ding_like.utils.errors import UsageError

# Each trial has its own seed and folder, and all are evaluated at the same steps.
_NOT_VARIED = {"seed", "exp_name", "policy.eval.evaluator.eval_freq", "policy.eval.evaluator.eval_env_steps"}


class Space:
    """A search space, checked against the agent's schema.

    Optuna stores only simple choices, so a list, such as of layer sizes, stands there as its JSON.
    """

    def __init__(self, space: Mapping[str, Any], kind: type[Agent], start: Tree) -> None:
        from optuna import distributions

        if not isinstance(space, Mapping) or not space:
            raise UsageError(f"space must be a dict with at least one dotted cfg key, not {space!r}.")
        self.distributions = {}
        self._schema = kind.config_class
        self._lists: dict[str, Any] = {}
        for key, values in space.items():
            if isinstance(values, list) and values:
                choices = plain(values)
                self._lists |= {json.dumps(each): each for each in choices if isinstance(each, list)}
                named = [json.dumps(each) if isinstance(each, list) else each for each in choices]
                values = distributions.CategoricalDistribution(named)
            if not isinstance(values, distributions.BaseDistribution):
                raise UsageError(f"space[{key!r}] must be a list of choices or an Optuna distribution, not {values!r}.")
            self.distributions[key] = values
            given = vars(values)
            for value in given.get("choices") or (given["low"], given["high"]):
                if not flatten(tree := self.cfg({key: value})).keys() - _NOT_VARIED:
                    raise UsageError(f"{key!r} has no effect on a trial. Leave it out of space.")
                read(self._schema, merge(start, tree))
        self.settings = {"space": {key: repr(each) for key, each in self.distributions.items()}}

    def cfg(self, params: Mapping[str, Any]) -> Tree:
        values = {key: self._lists.get(value, value) for key, value in params.items()}
        return read(self._schema, nest(values))


class TrialCurve:
    """A trial's learning curve: its evaluations at equal numbers of env steps, for comparing trials."""

    def __init__(self, trial: Any, step: int, period: int) -> None:
        self._trial = trial
        self._step = step
        self._period = period
        self._count = math.ceil(step / period)  # of points on the curve
        self._returns: list[float] = []
        self._latest = 0.0

    def add(self, row: Row) -> None:
        """Raises ``TrialPruned``."""
        from optuna import TrialPruned

        reached = self._count if row["env_step"] >= self._step else int(row["env_step"]) // self._period
        is_new = reached > len(self._returns)
        self._fill(reached - 1)  # a long rollout passes points without learning
        self._latest = row["eval_return"]
        self._fill(reached)
        if is_new and reached < self._count and self._trial.should_prune():
            raise TrialPruned

    def _fill(self, count: int) -> None:
        while len(self._returns) < count:
            self._returns.append(self._latest)
            self._trial.report(self._latest, len(self._returns))

    def value(self) -> float:
        """The k-th point has weight k. A run that stopped keeps its last return, so solving sooner scores higher."""
        self._fill(self._count)
        return float(np.average(self._returns, weights=range(1, self._count + 1)))
