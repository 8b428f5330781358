"""A candidate's turn in the race of ``solve``: it trains on, shares steps with the others, and is scored."""

import math
import os
import time
from typing import Any

from ding_like.agent.online import Agent
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.collect.eval_statistics import Evaluation
from ding_like.data.batch import Rollout
from ding_like.experiments.job import Turn
from ding_like.experiments.processes import Outcome
from ding_like.experiments.shared_steps import SharedSteps
from ding_like.training.callbacks import Callback, RunContext
from ding_like.utils.cores import CORES_VARIABLE
from ding_like.utils.seeding import Stream, derive_seed

_LEAST_TRAINING = 1.0  # seconds
_LONGEST = 10  # an episode, in units of the longest evaluation's mean. An env need not have a time limit.


class _InARace(Callback):
    """Ends a turn at ``deadline``, shares its steps, and leaves the scoring of the best policy to the race."""

    may_edit_envs = False

    def __init__(self, shared: SharedSteps | None, deadline: float, episode_length: float) -> None:
        self._shared = shared
        self._deadline = deadline
        self._episode_length = episode_length

    def on_train_start(self, run: RunContext) -> None:
        def exchange(rollout: Rollout) -> list[Rollout]:
            run.wants_stop |= time.monotonic() >= self._deadline
            return self._shared(rollout) if self._shared else []

        run.exchange = exchange
        # With long episodes, a turn that evaluated as often as a new run would spend a third of its time on that.
        run.earlier_episode_length = self._episode_length

    def on_evaluation(self, run: RunContext, evaluation: Evaluation) -> None:
        # Only the run knows where to cut endless episodes, and when costs count as within their limits.
        run.scores_best = bool(evaluation.cut_share) or evaluation.cost_excess is not None

    def on_train_end(self, run: RunContext) -> None:  # noqa: ARG002
        if self._shared:
            self._shared.send()


def take_turn(agent: Agent, turn: Turn, train: dict[str, Any], began: float) -> Outcome:
    """``train`` has the arguments of that verb. The process has been at work since ``began``."""
    if turn.cores > 1:
        os.environ[CORES_VARIABLE] = str(turn.cores)
    folder = agent.run_folder
    outcome: Outcome = {"solved": False}
    if turn.seconds:
        since = folder.metrics.stat().st_mtime if folder.metrics.is_file() else 0
        episode_length = 0.0
        if folder.has_snapshot:
            agent.rewind()
            episode_length = next(reversed(_episode_lengths(folder)), 0.0)
        shared = None if agent.players else SharedSteps(agent.current_state(), folder.path, since)
        deadline = max(began + turn.seconds, time.monotonic() + _LEAST_TRAINING)
        train = train | {"callbacks": [*train["callbacks"], _InARace(shared, deadline, episode_length)]}
        if turn.race_seconds < math.inf:
            train["max_seconds"] = max(began + turn.race_seconds - time.monotonic(), _LEAST_TRAINING)
        ended = agent.train(**train)
        outcome = {"solved": ended.solved, "env_step": ended.env_step}
        if ended.solved or ended.cut:
            return outcome

    lengths = _episode_lengths(folder)
    best, cfg = agent.best, agent.cfg.env
    episodes = int(min(max(turn.scoring_steps / lengths[-1], cfg.n_evaluator_episode), turn.episodes))
    best.edit_cfg({"env": {"max_eval_steps": cfg.max_eval_steps or int(_LONGEST * max(*lengths, 1000))}})
    evaluation = best.components.envs.evaluation
    # Not the seeds of a plain `batch_evaluate`, which are to have no part in the choice.
    options: Any = {"seed": derive_seed(best.seed, Stream.EVALUATE), "against_random": evaluation.is_contest}
    result = best.batch_evaluate(evaluation.size or cfg.evaluator_env_num, episodes, **options)
    return outcome | {"returns": result.returns.tolist(), "episode_length": float(result.lengths.mean())}


def _episode_lengths(folder: RunFolder) -> list[float]:
    """The mean of each evaluation."""
    return [row["eval_episode_length"] for row in folder.rows() if "eval_episode_length" in row]
