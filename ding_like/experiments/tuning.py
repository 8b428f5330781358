"""``tune``: hyperparameter search with Optuna."""

import shutil
import socket
import sqlite3
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import at, differences, merge, nest
from ding_like.experiments.comparing import compare, labelled_envs, run_cfg
from ding_like.experiments.digest import digest
from ding_like.experiments.job import Job, agent_class, model_function, train_arguments, write_cfg
from ding_like.experiments.job_pool import JobPool, RunFailed
from ding_like.experiments.results import Results
from ding_like.experiments.search_spaces import search_space
from ding_like.experiments.trials import Space, TrialCurve
from ding_like.policy.state import ModelFunction
from ding_like.utils import notebook
from ding_like.utils.arguments import whole
from ding_like.utils.errors import RunError, UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.files import PathLike, as_name, aside, locked, user_path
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
        check_seeds, episodes, workers, backend, train: As for ``compare``, which makes the check.
    """
    optuna = require_extra("optuna", "tune", "Tuning")
    agent_cls = agent_class(agent)
    ((label, portable),) = labelled_envs([env])
    step = whole("step", step)
    trials = whole("trials", trials, most=MOST_REPEATS)
    seed = whole("seed", seed, least=0)
    check_seeds = whole("check_seeds", check_seeds, most=MOST_REPEATS)
    episodes = whole("episodes", episodes, most=MOST_REPEATS)
    start = run_cfg(agent_cls, cfg)
    # Kept apart from `start`, because it applies to this call's runs and must stay out of best.json.
    eval_period = nest({_EVAL_PERIOD_KEY: at(start, _EVAL_PERIOD_KEY) or -(-step // _EVALUATIONS)})
    job = Job(
        agent_cls,
        env=portable,
        seed=_FIRST_SEED,
        cfg=merge(start, eval_period),
        train=train_arguments(agent_cls, train | {"step": step}),
        episodes=0,
        model=model_function(model),
    )
    job.pickled()  # fail now if it cannot be pickled
    trial_space = Space(search_space(agent_cls, step) if space is None else space, agent_cls, start)
    name = f"{label}-{agent_cls.name}"
    folder = user_path(Path("runs", "tune", as_name(name)) if folder is None else folder)

    pool = JobPool(backend, workers)
    busy_message = f"Another call is tuning in {folder}. Wait, or choose another folder."
    with locked(folder / ".lock", busy_message), _quiet(optuna):
        storage = storage or _sqlite(optuna, folder)
        study = _open_study(optuna, storage, name, job, trial_space, seed)
        _Search(optuna, study, job, trial_space, folder, pool).run(trials)
        best = merge(start, trial_space.cfg(study.best_params))
        log.info(
            f"Trial {study.best_trial.number} is the best, with {study.best_value:.4g}. Checking it on fresh seeds."
        )
        write_cfg(folder / "best.json", best)
        candidates = {"tuned": (agent_cls, merge(best, eval_period))}
        if study.best_params:  # otherwise the best trial ran the starting cfg
            candidates["start"] = (agent_cls, job.cfg)
        options: Any = {"folder": folder / "check", "episodes": episodes, "workers": workers, "backend": backend}
        check = compare(candidates, {label: env}, check_seeds, model=model, **options, **job.train)
    return Tuned(best, folder / "best.json", check, study)


@contextmanager
def _quiet(optuna: Any) -> Iterator[None]:
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(max(level, optuna.logging.WARNING))
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def _sqlite(optuna: Any, folder: Path) -> Any:
    """SQLite storage in ``folder``. The path stays out of the URL, where some characters have a meaning."""
    path = folder.resolve() / "study.db"
    options = {"creator": lambda: sqlite3.connect(path, timeout=60, check_same_thread=False)}
    return optuna.storages.RDBStorage("sqlite:///study.db", engine_kwargs=options)


def _open_study(optuna: Any, storage: Any, name: str, job: Job, space: Space, seed: int) -> Any:
    """The study ``name`` or, if nothing shows that its trials were of this job, one that is named after the job."""
    pruner = optuna.pruners.MedianPruner(n_startup_trials=5, n_warmup_steps=3)
    options = {"storage": storage, "pruner": pruner, "direction": "maximize", "load_if_exists": True}
    study = optuna.create_study(study_name=name, **options)
    settings = job.settings | space.settings
    if any(trial.value is not None for trial in study.trials):
        earlier = dict(study.user_attrs.get("settings", settings))
        earlier_space = {"space": earlier.pop("space", None)}
        if changed := job.plain_differences(earlier) + differences(earlier_space, space.settings):
            raise UsageError(
                f"The study {name!r} was begun with another {changed[0]!r}, so its trials cannot be compared with new "
                "ones. Set that back, or choose another folder."
            )
        if mismatch := job.mismatch(earlier):
            study = optuna.create_study(study_name=f"{name}-{digest(settings['digests'])[:16]}", **options)
            log.warning(
                f"The study {name!r} may be of other settings: {mismatch}. It is kept, and "
                f"the search goes on in {study.study_name!r}."
            )
    study.set_user_attr("settings", settings)
    # With the same seed, a resumed study would sample its first trials again.
    study.sampler = _sampler(optuna, hash((seed, len(study.trials))) % 2**32)
    return study


def _sampler(optuna: Any, seed: int) -> Any:
    # Without `group`, TPE samples jointly only the parameters that all trials have, and the first trial has none.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        return optuna.samplers.TPESampler(seed=seed, multivariate=True, group=True, constant_liar=True)


class _Search:
    """The loop of an Optuna study: it asks for trials, runs each as a job, and tells the results."""

    def __init__(self, optuna: Any, study: Any, job: Job, space: Space, folder: Path, pool: JobPool) -> None:
        self._optuna = optuna
        self._study = study
        self._job = job
        self._space = space
        self._pool = pool
        self._states = optuna.trial.TrialState
        self._folder = folder / "trials"
        self._caller = f"{socket.gethostname()}:{folder.resolve()}"
        self._ask_lock = threading.Lock()
        self._failures: list[RunFailed] = []  # other than divergence
        self._any_trial_worked = False

    def run(self, trials: int) -> None:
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
        self._pool.map(self._run_trial, range(trials - len(counted)))
        if not study.get_trials(states=[states.COMPLETE]):
            raise self._search_error(f"No trial ran to its end. See the logs in {self._folder}.")

    def _search_error(self, message: str) -> Exception:
        """The error to raise: a UsageError if every trial was refused, as a single run would have been."""
        refused = self._failures and all(failure.refused for failure in self._failures)
        return (UsageError if refused else RunError)(" ".join([message, *map(str, self._failures[-1:])]))

    def _run_trial(self, _: int) -> None:
        study = self._study
        states = self._states
        job = self._job
        with self._ask_lock:
            # An enqueued trial already has its parameters, so it cannot be the baseline.
            is_baseline = self._baseline_is_due and not study.get_trials(deepcopy=False, states=[states.WAITING])
            trial = study.ask({} if is_baseline else self._space.distributions)
            trial.set_user_attr("caller", self._caller)
            self._baseline_is_due &= not is_baseline
        job = replace(job, seed=_FIRST_SEED + trial.number, cfg=merge(job.cfg, self._space.cfg(trial.params)))
        folder = self._folder / f"trial_{trial.number}"
        curve = TrialCurve(trial, job.train["step"], at(job.cfg, _EVAL_PERIOD_KEY))
        if folder.exists():  # left by another study
            folder.rename(aside(folder))
        try:
            self._pool.run(job, folder, curve.add)
            value = curve.value()
            study.tell(trial, value)
            outcome = f"{value:.4g}"
        except self._optuna.TrialPruned:
            study.tell(trial, state=states.PRUNED)
            outcome = "pruned"
        except RunFailed as failure:
            trial.set_user_attr("error", str(failure))
            # The sampler learns to avoid what was pruned, but ignores what has failed.
            study.tell(trial, state=states.PRUNED if failure.diverged else states.FAIL)
            log.warning(f"Trial {trial.number} failed: {failure}")
            if not failure.diverged:
                self._failures.append(failure)
            if len(self._failures) >= _MAX_EARLY_FAILURES and not self._any_trial_worked:
                raise self._search_error(f"The first {_MAX_EARLY_FAILURES} trials all failed.") from None
            return
        self._any_trial_worked = True
        shutil.rmtree(RunFolder(folder).replay, ignore_errors=True)  # no trial is resumed
        log.info(f"Trial {trial.number}: {outcome}.")
