"""``solve``: a trained agent for an env, without choosing an algorithm or its settings."""

import shutil
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ding_like.agent.online import Agent
from ding_like.bonus import PPOF
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import ConfigError, Tree, flatten
from ding_like.experiments.candidates import candidates_for
from ding_like.experiments.comparing import run_cfg
from ding_like.experiments.job import Job, agent_class, portable_env, write_cfg
from ding_like.experiments.job_pool import JobPool
from ding_like.experiments.probe import probe
from ding_like.experiments.race import LAST_EVALUATION_SHARE, Entry, Race, Record, room_for_candidates
from ding_like.utils.arguments import positive, whole
from ding_like.utils.errors import UsageError
from ding_like.utils.files import PathLike, as_name, locked
from ding_like.utils.log import log

_RECORD_FILE = "solve.json"
_CFG_FILE = "solve_cfg.json"
_PROBE_SHARE = 0.02  # of the time
_ENDLESS = 10**12  # steps
_LEAST_SHARE_LEFT = 0.1  # of the time, for which a repeated call trains on


def solve(
    env: Any,
    max_seconds: float = 300,
    *,
    seed: int = 0,
    exp_name: PathLike | None = None,
    cfg: PathLike | Mapping[str, Any] | None = None,
    workers: int | None = None,
    backend: str = "local",
) -> Agent:
    """Race several algorithms and settings on an env, and return the best agent. A repeated call goes on.

    Args:
        env: An id, or whatever an agent's ``env=`` takes.
        max_seconds: The time for all of it. It ends sooner if a candidate reaches ``cfg.env.stop_value``.
        seed: That of every candidate.
        exp_name: The folder, by default ``<env>-solve``. It becomes the winner's run folder, and also gets its
            settings as ``solve_cfg.json``.
        cfg: Keys of ``cfg.env``, such as ``stop_value`` or ``kwargs``, for all candidates.
        workers: Candidates at a time; by default, one for each CPU.
        backend: 'local' for processes on this machine, or 'ray'.
    """
    began = time.monotonic()
    max_seconds = positive("max_seconds", max_seconds)
    shared = run_cfg(PPOF, cfg)
    if others := [key for key in flatten(shared) if not key.startswith("env.")]:
        raise ConfigError(
            f"solve chooses the algorithm and its settings, so cfg takes only keys of env, not {others[0]!r}."
        )
    task = Job(PPOF, portable_env(env), whole("seed", seed, least=0), shared, {"step": _ENDLESS}, episodes=0)
    pool = JobPool(backend, workers)
    start = RunFolder(".").path  # before any env is made, which may change the working directory
    settings = task.settings  # likewise, since an env that is used changes
    scout = _agent(task, env, exp_name)
    folder = RunFolder(exp_name or as_name(f"{scout.components.env_factory.name.rpartition(':')[2]}-solve"), start)
    solver = _Solver(task, env, folder, pool)
    with locked(folder.path / ".solve.lock", f"Another call is solving in {folder}. Wait, or choose another exp_name."):
        record = solver.earlier_record() or solver.new_record(scout, settings, max_seconds)
        record.seconds += time.monotonic() - began
        return solver.finish(record, max_seconds)


def summary(agent: Agent) -> dict[str, Any]:
    """What came of the call that has returned ``agent``."""
    folder = agent.run_folder
    record = Record.read(folder.path / _RECORD_FILE)
    entry = record.candidates[record.winner or ""]
    outcome = {"candidate": record.winner, "algorithm": entry.algorithm, "score": entry.score, "solved": entry.solved}
    return {"exp_name": str(folder), **outcome, "cfg_file": str(folder.shown(folder.path / _CFG_FILE))}


def _agent(job: Job, env: Any, exp_name: PathLike | None) -> Agent:
    named = {"env_id": env} if isinstance(env, str) else {"env": env}
    return job.agent_class(**named, seed=job.seed, exp_name=exp_name, cfg=job.cfg)


class _Solver:
    """One call of ``solve`` in its folder, which must be locked."""

    def __init__(self, task: Job, env: Any, folder: RunFolder, pool: JobPool) -> None:
        self._task = task
        self._env = env
        self._folder = folder
        self._pool = pool
        self._record_file = folder.path / _RECORD_FILE
        self._cfg_file = folder.path / _CFG_FILE
        self._candidates = folder.path / "solve_candidates"

    def earlier_record(self) -> Record | None:
        """That of an earlier call with the same env, seed and cfg."""
        if not self._record_file.is_file():
            return None
        record = Record.read(self._record_file)
        mismatch = self._task.mismatch(record.settings)
        if record.run_id and record.run_id != self._folder.run_id:
            mismatch = "another run has taken the winner's place"
        if mismatch:
            log.warning(f"{self._folder} is of another call of solve: {mismatch}. This one starts anew.")
        return None if mismatch else record

    def new_record(self, scout: Agent, settings: Tree, max_seconds: float) -> Record:
        seen = probe(scout, _PROBE_SHARE * max_seconds)
        room = room_for_candidates(max_seconds, self._pool.size)
        if room > 1 and (reason := self._why_no_race(scout)):
            log.warning(f"Only one candidate is trained, since {reason}.")
            room = 1
        entries = {each.name: Entry(each.algorithm, each.cfg) for each in candidates_for(scout, seen)[:room]}
        with self._folder.locked():  # only now, when the env has shown that it works
            self._folder.move_aside(also=[self._record_file, self._cfg_file, self._candidates])
        names = list(entries)
        record = Record(settings, entries, names, winner=names[0] if len(names) == 1 else None, probe=asdict(seen))
        record.write(self._record_file)
        log.info(
            f"Solving {scout.components.env_factory.name} within {max_seconds:g} s. Candidates: {', '.join(names)}."
        )
        return record

    def _why_no_race(self, scout: Agent) -> str | None:
        factory = scout.components.env_factory
        if factory.copy_error:
            return f"{factory.name} cannot be copied"
        try:
            self._task.pickled()
        except UsageError:
            return f"{factory.name} cannot be sent to another process"
        return None

    def finish(self, record: Record, max_seconds: float) -> Agent:
        has_raced = record.winner is None
        if record.winner is None:
            jobs = {name: (self._job(entry), self._candidates / name) for name, entry in record.candidates.items()}
            record.winner = Race(record, self._record_file, jobs, self._pool).run(max_seconds)
            record.write(self._record_file)
        entry = record.candidates[record.winner]
        job = self._job(entry)
        if not record.run_id:
            self._adopt_run(record.winner)
        write_cfg(self._cfg_file, job.cfg)
        agent = _agent(job, self._env, self._folder.shown(self._folder.path))
        if self._folder.has_snapshot:
            agent.rewind()
        left = max_seconds - record.seconds
        if not self._folder.best.is_file() or (
            left > _LEAST_SHARE_LEFT * max_seconds and not (entry.solved or has_raced)
        ):
            self._train_alone(agent, record, max(left, _PROBE_SHARE * max_seconds))
        record.run_id = self._folder.run_id
        record.write(self._record_file)
        log.info(f"Chose {record.winner}, which scores {entry.score:.4g}{' and has solved the task' * entry.solved}.")
        cfg_file = str(self._folder.shown(self._cfg_file))
        log.info(f"To train it anew: ding_like.{job.agent_class.__name__}(..., cfg={cfg_file!r}).")
        return agent.best

    def _job(self, entry: Entry) -> Job:
        agent_cls = agent_class(entry.algorithm)
        return replace(self._task, agent_class=agent_cls, cfg=run_cfg(agent_cls, entry.cfg, self._task.cfg))

    def _adopt_run(self, winner: str) -> None:
        """Move the winner's run into the folder itself. After a crash, a later call moves the rest."""
        for candidate in self._candidates.glob("*"):
            if candidate.name != winner:
                shutil.rmtree(RunFolder(candidate).replay, ignore_errors=True)  # they are large, and none is resumed
        run = RunFolder(self._candidates / winner)
        with self._folder.locked():
            for path in filter(Path.exists, run.training_files):
                path.rename(self._folder.path / path.name)

    def _train_alone(self, agent: Agent, record: Record, seconds: float) -> None:
        """In this process: the only candidate, or a winner that has been given more time."""
        began = time.monotonic()
        try:
            result = agent.train(_ENDLESS, max_seconds=seconds * (1 - LAST_EVALUATION_SHARE))
        finally:
            record.seconds = round(record.seconds + time.monotonic() - began, 1)
            record.write(self._record_file)
        entry = record.candidates[record.winner or ""]
        entry.score = result.best_eval_value
        entry.solved = result.solved
