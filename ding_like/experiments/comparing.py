"""``compare``: a benchmark that trains every agent on every env with every seed."""

import json
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ding_like.config.tree import at, merge
from ding_like.data.datasets.loading import source_paths
from ding_like.experiments.env_check import experiment_scope
from ding_like.experiments.job import Job
from ding_like.experiments.job_pool import JobPool
from ding_like.experiments.processes import LOG, Outcome
from ding_like.experiments.results import FORMAT_VERSION, Results, RunResult
from ding_like.experiments.worker import failure
from ding_like.policy.state import ModelFunction
from ding_like.utils.arguments import seed_list, whole
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, as_name, aside, locked, move_into, read_record, user_path, write_json
from ding_like.utils.limits import MOST_REPEATS
from ding_like.utils.log import log

_RECORD_FILE = "job.json"


@experiment_scope()
def compare(
    agents: Any,
    envs: Any,
    seeds: Any = 5,
    *,
    folder: PathLike = "runs/compare",
    cfg: PathLike | Mapping[str, Any] | None = None,
    model: ModelFunction | None = None,
    episodes: int = 100,
    workers: int | None = None,
    backend: str = "local",
    resume: bool = False,
    **train: Any,
) -> Results:
    """Train each agent on each env with each seed. A repeated call does only the unfinished runs.

    Args:
        agents: Names or classes, or a dict from labels to those or to ``(agent, cfg)`` or
            ``(agent, cfg, model)``.
        envs: Ids, or a dict from labels to ids or to whatever an agent's ``env=`` takes.
        seeds: How many, counted from 0, or a list.
        folder: Gets a folder for each run, the table and the curves.
        cfg: Settings for all agents. An agent's own cfg overrides them. All agents have one stop value on an env.
        model: A function that makes a model, as for an agent's ``model=``, for the agents that have none of their own.
        episodes: The fresh episodes that score each run's best and last policies.
        workers: Runs at a time; by default, one for each CPU.
        backend: 'local' for processes on this machine, or 'ray'.
        resume: Also reuse the runs that hold code of yours, such as an env, which you thus declare to be unchanged.
        train: Arguments of ``train``, such as ``step`` and ``max_seconds``.
    """
    given, folder = user_path(folder), user_path(folder).absolute()  # an env may change the working directory
    episodes = whole("episodes", episodes, most=MOST_REPEATS)
    seeds = seed_list(seeds) if hasattr(seeds, "__len__") else range(whole("seeds", seeds, most=MOST_REPEATS))
    grid: list[list[tuple[str, str, Job]]] = []  # the labels and the job of each agent, by env
    for env_label, env in _entries(envs):
        grid.append([])
        for label, entry in _entries(agents):
            parts = entry if isinstance(entry, tuple) and len(entry) in (2, 3) else (entry,)
            agent, own_cfg, own_model = (*parts, None, None)[:3]
            own_model = model if own_model is None else own_model
            job = Job.checked(agent, env, 0, [cfg, own_cfg], train, episodes=episodes, model=own_model)
            grid[-1].append((label or job.agent_class.name, env_label or job.env_name, job))
    planned: list[tuple[RunResult, Job]] = []
    for row in grid:  # only now is any env made
        for (label, env_label, _), (job, fault) in zip(row, _with_one_stop_value([j for *_, j in row]), strict=True):
            for seed in seeds:
                name = as_name(f"{env_label}-{label}-seed{seed}")
                run = _with_outcome(RunResult(label, env_label, seed, given / name), fault)
                planned.append((run, replace(job, seed=seed, folder=folder / name)))
    if not planned:
        raise UsageError("Give at least one agent and one env.")
    folder_counts = Counter(run.folder.name.casefold() for run, _ in planned)
    if duplicates := [name for name, n in folder_counts.items() if n > 1]:
        raise UsageError(f"Two runs would share the folder {duplicates[0]!r}. Give each seed and label once.")

    pool = JobPool(backend, workers, (job for run, job in planned if run.seed == seeds[0]))
    with locked(folder / ".lock", f"Another call is working in {given}. Wait, or choose another folder."):
        # All are claimed first, or resume=True after an interruption would find runs of the code before.
        outcomes = {job.folder: _claim(job, resume) for run, job in planned if not run.error}

        def on_end(job: Job, outcome: Outcome) -> None:
            outcomes[job.folder] = outcome
            if "error" in outcome:
                log.warning(f"{job.folder.name} failed: {outcome['error']} See {given / job.folder.name / LOG}.")
            else:
                _write_record(job, outcome)
                solved = ", solved" * outcome["solved"]
                log.info(f"{job.folder.name}: {outcome['score']:.4g} after {outcome['env_step']:,} steps{solved}.")

        pool.run([job for _, job in planned if outcomes.get(job.folder) == {}], on_end)
        results = Results([_with_outcome(run, outcomes.get(job.folder, {})) for run, job in planned])
        results.write(folder)
    if errors := [run.error for run in results.runs if run.error]:
        log.warning(f"{len(errors)} of {len(results.runs)} runs have FAILED, the first with {errors[0]}")
    return results


def _entries(given: Any) -> list[tuple[str | None, Any]]:
    """``(label, entry)`` pairs from a dict, a list or a single entry. Only a dict has labels."""
    if isinstance(given, Mapping):
        return [(str(label), entry) for label, entry in given.items()]
    return [(None, entry) for entry in (given if isinstance(given, list | tuple | set) else [given])]


def _with_one_stop_value(jobs: list[Job]) -> list[tuple[Job, Outcome]]:
    """The jobs of all agents on one env, with the stop value that is stated, or else the highest of their defaults.

    A job whose env cannot be made comes with that failure, so that its stored runs stay as they are.
    """
    stated = {at(job.cfg, "env.stop_value") for job in jobs} - {None}
    if len(stated) > 1:
        raise UsageError(f"The agents' cfgs give env.stop_value as {sorted(stated)}. To compare them, give only one.")
    if stated or len(jobs) < 2:
        shared = {"env": {"stop_value": min(stated)}} if stated else {}
        return [(replace(job, cfg=merge(job.cfg, shared)), {}) for job in jobs]
    own: dict[int, Any] = {}
    faults = {}
    for number, job in enumerate(jobs):
        try:
            own[number] = job.own_stop_value()
        except Exception as error:
            faults[number] = failure(error)
    common = math.inf if None in own.values() else max(set(own.values()) - {math.inf}, default=math.inf)
    held = (job if own.get(n) == common else replace(job, default_stop_value=common) for n, job in enumerate(jobs))
    return [(job, faults.get(number, {})) for number, job in enumerate(held)]


def _with_outcome(run: RunResult, outcome: Outcome) -> RunResult:
    """``outcome`` may come from a file, which cannot say which run this is or where it lies."""
    which = {"agent": run.agent, "env": run.env, "seed": run.seed, "folder": run.folder}
    try:
        return TypeAdapter(RunResult).validate_python({**asdict(run), **outcome, **which})
    except (ValidationError, TypeError) as error:
        raise UsageError(f"{run.folder / _RECORD_FILE} is damaged: {error}") from None


def _claim(job: Job, resume: bool) -> Outcome:
    """Move aside what a job's folder holds of another run, and give the job's stored result, if there is one."""
    record = job.folder / _RECORD_FILE
    settings, version, result = {}, FORMAT_VERSION, {}
    if record.is_file():
        settings, version = read_record(record, FORMAT_VERSION, "settings", "format_version")
        result = json.loads(record.read_bytes()).get("result", {})
    if job.folder.is_dir() and (why := job.mismatch(settings, version, resume)):
        result = {}
        # The record goes last: until then, a call after a crash still knows that what is left is of another run.
        contents = sorted(job.folder.iterdir(), key=record.__eq__)
        if move_into(moved := aside(job.folder), contents, source_paths(job.train.get("demonstrations"))):
            log.warning(f"Moved the earlier run in {job.folder} to {moved.name}, since {why}.")
    _write_record(job, result)
    return result


def _write_record(job: Job, result: Outcome) -> None:
    record = {"format_version": FORMAT_VERSION, "settings": job.settings}
    write_json(job.folder / _RECORD_FILE, record | ({"result": result} if result else {}))
