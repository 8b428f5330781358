"""``compare``: a benchmark that trains every agent on every env with every seed."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

from ding_like.agent.online import Agent
from ding_like.config.resolve import read
from ding_like.config.tree import Tree, merge
from ding_like.data.datasets.loading import source_paths
from ding_like.experiments.job import Job, agent_class, model_function, portable_env, train_arguments
from ding_like.experiments.job_pool import JobPool, RunFailed
from ding_like.experiments.mirror import LOG
from ding_like.experiments.results import FORMAT_VERSION, Results, RunResult
from ding_like.policy.state import ModelFunction
from ding_like.utils.arguments import seed_list, whole
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, as_name, aside, check_version, locked, move_into, user_path, write_json
from ding_like.utils.limits import MOST_REPEATS
from ding_like.utils.log import log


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
    **train: Any,
) -> Results:
    """Train each agent on each env with each seed. A repeated call does only the unfinished runs.

    Args:
        agents: Names or classes, or a dict from labels to those or to ``(agent, cfg)`` or
            ``(agent, cfg, model)``.
        envs: Ids, or a dict from labels to ids or to whatever an agent's ``env=`` takes.
        seeds: How many, counted from 0, or a list.
        folder: Gets a folder for each run, the table and the curves.
        cfg: Settings for all agents. An agent's own cfg overrides them.
        model: A function that makes a model, as for an agent's ``model=``, for the agents that have none of their own.
        episodes: The fresh episodes that score each run's best checkpoint.
        workers: Runs at a time; by default, one for each CPU.
        backend: 'local' for processes on this machine, or 'ray'.
        train: Arguments of ``train``, such as ``step`` and ``max_seconds``.
    """
    folder = user_path(folder)
    episodes = whole("episodes", episodes, most=MOST_REPEATS)
    seeds = seed_list(seeds) if hasattr(seeds, "__len__") else range(whole("seeds", seeds, most=MOST_REPEATS))
    planned: list[tuple[RunResult, Job]] = []
    for (env_label, env), (label, agent_cls, own_cfg, own_model), seed in product(
        labelled_envs(envs), _labelled_agents(agents, cfg, model), seeds
    ):
        run = RunResult(label, env_label, seed, folder / as_name(f"{env_label}-{label}-seed{seed}"))
        job = Job(agent_cls, env, seed, own_cfg, train_arguments(agent_cls, train), episodes, own_model)
        planned.append((run, job))
        if seed == seeds[0]:
            job.pickled()  # fail now if it cannot be pickled
    if not planned:
        raise UsageError("Give at least one agent and one env.")
    folder_counts = Counter(run.folder.name.casefold() for run, _ in planned)
    if duplicates := [name for name, n in folder_counts.items() if n > 1]:
        raise UsageError(f"Two runs would share the folder {duplicates[0]!r}. Give each seed and label once.")

    inputs = source_paths(train.get("demonstrations"))
    pool = JobPool(backend, workers)
    with locked(folder / ".lock", f"Another call is working in {folder}. Wait, or choose another folder."):
        results = Results(pool.map(lambda pair: _run_or_reuse(pool, inputs, *pair), planned))
        results.write(folder)
    return results


def _labelled_agents(agents: Any, cfg: Any, model: Any) -> list[tuple[str, type[Agent], Tree, ModelFunction | None]]:
    found = []
    for label, entry in _entries(agents):
        parts = entry if isinstance(entry, tuple) and len(entry) in (2, 3) else (entry,)
        agent, own_cfg, own_model = (*parts, None, None)[:3]
        agent_cls = agent_class(agent)
        found.append(
            (
                label or agent_cls.name,
                agent_cls,
                run_cfg(agent_cls, cfg, own_cfg),
                model_function(model if own_model is None else own_model),
            )
        )
    return found


def run_cfg(agent_cls: type[Agent], *layers: Any) -> Tree:
    """Merge cfg layers into the cfg of a run. Later layers win."""
    tree = merge(*(read(agent_cls.config_class, layer) for layer in layers))
    for key in ("seed", "exp_name"):  # each run has its own
        tree.pop(key, None)
    return tree


def labelled_envs(envs: Any) -> list[tuple[str, Any]]:
    found = []
    for label, given in _entries(envs):
        env = portable_env(given)
        if isinstance(given, str):
            name = env.id
        else:
            name = getattr(env, "__name__", type(getattr(env, "unwrapped", env)).__name__)
        found.append((label or name.strip("<>"), env))
    return found


def _entries(given: Any) -> list[tuple[str | None, Any]]:
    """``(label, entry)`` pairs from a dict, a list or a single entry. Only a dict has labels."""
    if isinstance(given, Mapping):
        return [(str(label), entry) for label, entry in given.items()]
    return [(None, entry) for entry in (given if isinstance(given, list | tuple | set) else [given])]


def _run_or_reuse(pool: JobPool, inputs: list[Path], run: RunResult, job: Job) -> RunResult:
    """Run a job, unless its folder already holds the result for the same settings."""
    record = run.folder / "job.json"
    header = {"format_version": FORMAT_VERSION, "settings": job.settings}
    stored = _read_record(record) if record.is_file() else None
    earlier = (stored or {}).get("settings", {})
    if run.folder.is_dir() and (mismatch := job.mismatch(earlier)):
        moved = aside(run.folder)
        # The record goes last: until then, a call after a crash still knows that what is left is of other settings.
        contents = sorted(run.folder.iterdir(), key=record.__eq__)
        if move_into(moved, contents, inputs):
            log.warning(f"{run.folder} holds a run with other settings: {mismatch}. Moved it to {moved}.")
    elif stored and "result" in stored:
        write_json(record, header | {"result": stored["result"]})  # gives an older record the digests that it lacks
        return replace(run, **stored["result"])
    write_json(record, header)
    try:
        result = pool.run(job, run.folder)
    except RunFailed as failure:
        log.warning(f"{run.folder.name} failed: {failure} See {run.folder / LOG}.")
        return replace(run, error=str(failure), refused=failure.refused)
    write_json(record, header | {"result": result})
    run = replace(run, **result)
    solved = ", solved" if run.solved else ""
    log.info(f"{run.folder.name}: {run.score:.4g} after {run.env_step:,} steps{solved}.")
    return run


def _read_record(path: Path) -> dict[str, Any]:
    try:
        stored = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UsageError(f"{path} is damaged ({error}). Delete it to make that run anew.") from None
    check_version(path, stored.get("format_version"), FORMAT_VERSION)
    return stored
