"""``tune``: hyperparameter search with Optuna."""

import re
import shutil
import socket
import sqlite3
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import at, merge, nest
from ding_like.experiments.comparing import compare
from ding_like.experiments.env_check import experiment_scope
from ding_like.experiments.job import Job, write_cfg
from ding_like.experiments.job_pool import JobPool, common_error
from ding_like.experiments.processes import Outcome
from ding_like.experiments.results import FORMAT_VERSION, Results
from ding_like.experiments.trials import Space, TrialCurve, search_space
from ding_like.policy.state import ModelFunction
from ding_like.utils import notebook
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.files import PathLike, as_name, aside, check_version, locked, move_into, user_path
from ding_like.utils.limits import MOST_REPEATS
from ding_like.utils.log import log

_EVAL_PERIOD_KEY = "policy.eval.evaluator.eval_env_steps"
_EVALUATIONS = 10  # per trial
_FIRST_SEED = 1_000_000  # of the trials, far from the seeds of the final check, which count from 0
_MAX_EARLY_FAILURES = 3  # the search gives up after this many, if no trial has worked yet


@dataclass(frozen=True)
class Tuned:
    """The result of ``tune``.

    Attributes:
        cfg: The settings of the best trial.
        cfg_file: A file of those, for an agent's ``cfg=``.
        check: The best trial's settings, as 'tuned', beside the first ones, as 'start', on seeds that no trial had.
        study: Optuna's study.
    """

    cfg: dict[str, Any]
    cfg_file: Path
    check: Results
    study: Any

    def _repr_html_(self) -> str:
        where = notebook.paragraph(f"The tuned settings are in {self.cfg_file}.")
        return notebook.block(where, self.check._repr_html_())


@experiment_scope()
def tune(
    agent: Any,
    env: Any,
    trials: int = 30,
    *,
    step: int = 100_000,
    cfg: PathLike | Mapping[str, Any] | None = None,
    model: ModelFunction | None = None,
    space: Mapping[str, Any] | None = None,
    folder: PathLike | None = None,
    storage: Any = None,
    seed: int = 0,
    check_seeds: int = 5,
    episodes: int = 100,
    workers: int | None = None,
    backend: str = "local",
    resume: bool = False,
    **train: Any,
) -> Tuned:
    """Search until the study has ``trials`` trials, and check the best cfg on fresh seeds. A repeated call resumes.

    Args:
        agent, env: A name or class, and an id or whatever an agent's ``env=`` takes.
        step: The env steps of a trial.
        cfg: Where the search starts. The first trial runs it as it is, and the others change the keys in ``space``.
        model: A function that makes a model, as for an agent's ``model=``.
        space: In the form of ``search_space``, which gives the default.
        folder: By default ``runs/tune/<env>-<algorithm>``.
        storage: An Optuna storage or its URL; by default, SQLite in the folder.
        seed: The seed of the sampler.
        check_seeds, episodes, workers, backend, resume, train: As for ``compare``, which makes the check.
    """
    optuna = require_extra("optuna", "tune", "Tuning")
    job = Job.checked(agent, env, _FIRST_SEED, [cfg], train | {"step": whole("step", step)}, model=model)
    agent, start, step = job.agent_class, job.cfg, job.train["step"]
    trials = whole("trials", trials, most=MOST_REPEATS)
    seed = whole("seed", seed, least=0)
    check_seeds = whole("check_seeds", check_seeds, most=MOST_REPEATS)
    episodes = whole("episodes", episodes, most=MOST_REPEATS)
    # Kept apart from `start`, because it applies to this call's runs and must stay out of best.json.
    eval_period = nest({_EVAL_PERIOD_KEY: at(start, _EVAL_PERIOD_KEY) or -(-step // _EVALUATIONS)})
    trial_space = Space(search_space(agent, step) if space is None else space, agent, start)
    job = replace(job, cfg=merge(start, eval_period), space=trial_space.settings)
    name = f"{job.env_name}-{agent.name}"
    folder = user_path(Path("runs", "tune", as_name(name)) if folder is None else folder).absolute()

    pool = JobPool(backend, workers, [job])
    busy_message = f"Another call is tuning in {folder}. Wait, or choose another folder."
    with locked(folder / ".lock", busy_message), ExitStack() as stack:
        stack.callback(optuna.logging.set_verbosity, level := optuna.logging.get_verbosity())
        optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
        study = _open_study(optuna, storage or _sqlite(optuna, folder), name, job, folder, resume)
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            # With the same seed, a resumed study would sample its first trials again. Without `group`, TPE samples
            # jointly only the parameters that all trials have, and the first trial has none.
            seed = hash((seed, len(study.trials))) % 2**32
            study.sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)
        _Search(optuna, study, job, trial_space, folder.resolve()).run(pool, trials)
        best = merge(start, trial_space.cfg(study.best_params))
        log.info(f"Trial {study.best_trial.number} is best, with {study.best_value:.4g}. Checking it on fresh seeds.")
        write_cfg(folder / "best.json", best)
        candidates = {"tuned": (agent, merge(best, eval_period))}
        if study.best_params:  # otherwise the best trial ran the starting cfg
            candidates["start"] = (agent, job.cfg)
        options: Any = {"folder": folder / "check", "episodes": episodes, "workers": workers, "backend": backend}
        check = compare(candidates, [job.env], check_seeds, model=model, resume=resume, **options, **job.train)
    return Tuned(best, folder / "best.json", check, study)


def _sqlite(optuna: Any, folder: Path) -> Any:
    """SQLite storage in ``folder``. The path stays out of the URL, where some characters have a meaning."""
    path = folder.resolve() / "study.db"
    options = {"creator": lambda: sqlite3.connect(path, timeout=60, check_same_thread=False)}
    return optuna.storages.RDBStorage("sqlite:///study.db", engine_kwargs=options)


def _open_study(optuna: Any, storage: Any, name: str, job: Job, folder: Path, resume: bool) -> Any:
    """The latest study of this name or, if its trials may be of other code, a new one beside it."""
    pruner = optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=3)
    options = {"storage": storage, "pruner": pruner, "direction": "maximize", "load_if_exists": True}
    pattern = re.compile(rf"{re.escape(name)}(-[0-9a-f]+)?")
    names = list(filter(pattern.fullmatch, optuna.get_all_study_names(storage))) or [name]
    study = optuna.create_study(study_name=names[-1], **options)
    if "settings" in study.user_attrs and any(trial.value is not None for trial in study.trials):
        earlier = study.user_attrs["settings"]
        check_version(f"The study {names[-1]!r}", version := study.user_attrs.get("format_version", 1), FORMAT_VERSION)
        if changed := job.changed_keys(earlier, version, resume):
            raise UsageError(
                f"The study {names[-1]!r} was begun with another {changed[0]!r}, so its trials cannot be compared with "
                "new ones. Set that back, or choose another folder."
            )
        if mismatch := job.mismatch(earlier, version, resume):
            move_into(aside(folder / "earlier"), [folder / each for each in ("trials", "check", "best.json")])
            study = optuna.create_study(study_name=f"{name}-{len(names) + 1}", **options)
            log.warning(f"The study {names[-1]!r} is kept, and {study.study_name!r} begins, since {mismatch}.")
    study.set_user_attr("settings", job.settings)
    study.set_user_attr("format_version", FORMAT_VERSION)
    return study


class _Search:
    """The loop of an Optuna study: it asks for trials, runs each as a job, and tells the results."""

    def __init__(self, optuna: Any, study: Any, job: Job, space: Space, folder: Path) -> None:
        self._study = study
        self._job = job
        self._space = space
        self._states = optuna.trial.TrialState
        self._folder = folder / "trials"
        self._caller = f"{socket.gethostname()}:{folder}"
        self._curves: dict[int, TrialCurve] = {}  # by the job's seed
        self._failures: list[Outcome] = []  # other than divergence

    def run(self, pool: JobPool, trials: int) -> None:
        study = self._study
        states = self._states
        for trial in study.get_trials(states=[states.RUNNING]):
            # We hold the folder's lock, so a running trial of this folder was interrupted.
            if trial.user_attrs.get("caller") == self._caller:
                study.tell(trial.number, state=states.FAIL)
                if trial.params:
                    study.enqueue_trial(trial.params)
        ended = study.get_trials(states=[states.COMPLETE, states.PRUNED])
        failed = [trial for trial in study.get_trials(states=[states.FAIL]) if "error" in trial.user_attrs]
        self._any_trial_worked = bool(ended)
        counted = ended + failed if ended else []
        # The baseline trial runs the starting cfg unchanged, so it is the one without parameters.
        self._baseline_is_due = all(trial.params for trial in counted)
        jobs = (self._ask() for _ in range(trials - len(counted)))
        pool.run(jobs, self._tell, lambda job, row: self._curves[job.seed].add(row))
        if not study.get_trials(states=[states.COMPLETE]):
            raise common_error(f"No trial ran to its end. See the logs in {self._folder}.", self._failures)

    def _ask(self) -> Job:
        # An enqueued trial already has its parameters, so it cannot be the baseline.
        is_baseline = self._baseline_is_due and not self._study.get_trials(states=[self._states.WAITING])
        self._baseline_is_due &= not is_baseline
        trial = self._study.ask({} if is_baseline else self._space.distributions)
        trial.set_user_attr("caller", self._caller)
        cfg = merge(self._job.cfg, self._space.cfg(trial.params))
        number = trial.number
        job = replace(self._job, seed=_FIRST_SEED + number, cfg=cfg, folder=self._folder / f"trial_{number}")
        if job.folder.exists():  # left by another study
            job.folder.rename(aside(job.folder))
        self._curves[job.seed] = TrialCurve(trial, job.train["step"], at(cfg, _EVAL_PERIOD_KEY))
        return job

    def _tell(self, job: Job, outcome: Outcome) -> None:
        curve = self._curves.pop(job.seed)
        trial = curve.trial
        if "error" in outcome:
            trial.set_user_attr("error", outcome["error"])
            # The sampler learns to avoid what was pruned, but ignores what has failed.
            self._study.tell(trial, state=self._states.PRUNED if outcome.get("diverged") else self._states.FAIL)
            log.warning(f"Trial {trial.number} failed: {outcome['error']}")
            self._failures += [] if outcome.get("diverged") else [outcome]
            if len(self._failures) >= _MAX_EARLY_FAILURES and not self._any_trial_worked:
                raise common_error(f"The first {_MAX_EARLY_FAILURES} trials all failed.", self._failures)
            return
        value = None if curve.is_pruned else curve.value()
        self._study.tell(trial, value, self._states.PRUNED if curve.is_pruned else self._states.COMPLETE)
        self._any_trial_worked = True
        shutil.rmtree(RunFolder(job.folder).replay, ignore_errors=True)  # no trial is resumed
        log.info(f"Trial {trial.number}: {'pruned' if value is None else format(value, '.4g')}.")
