"""The race of ``solve``: successive halving of candidates against the clock, with a record from which it goes on."""

import math
import time
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Self

from ding_like.checkpoint.checkpoint import Checkpoint
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.config.tree import Tree
from ding_like.experiments.job import Job
from ding_like.experiments.job_pool import JobPool, common_error
from ding_like.experiments.processes import LOG, Outcome
from ding_like.experiments.results import FORMAT_VERSION
from ding_like.utils.errors import UsageError
from ding_like.utils.files import read_record, write_json
from ding_like.utils.log import log

_FIRST_ROUND_SHARE = 1 / 3  # of the time
_LATER_ROUND_SHARE = 1 / 4  # of what is left
SHORTEST_TURN = 24  # seconds of a candidate in the first round, in which it must show some learning
LAST_EVALUATION_SHARE = 0.05


@dataclass
class Entry:
    """A candidate's standing."""

    algorithm: str
    cfg: Tree  # its own settings, which the user's override
    rounds: int = 0  # that it has finished
    score: float | None = None  # of its best policy
    solved: bool = False
    error: str | None = None


@dataclass
class Record:
    """``solve.json``: all that a later call needs in order to go on."""

    settings: Tree  # what identifies the env, the seed and the cfg
    candidates: dict[str, Entry]
    running: list[str]  # the names of those that have not been dropped
    round: int = 0
    seconds: float = 0.0  # that are used up
    winner: str | None = None
    run_id: str | None = None  # of the winner's run, once that is in the folder itself
    probe: Tree = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, path: Path) -> Self:
        settings, entries, *others = read_record(path, FORMAT_VERSION, *(each.name for each in fields(cls)))
        try:
            return cls(settings, {name: Entry(**each) for name, each in entries.items()}, *others)
        except (TypeError, AttributeError) as error:
            raise UsageError(f"{path} is damaged ({error!r}). Delete it to start anew.") from None


def room_for_candidates(max_seconds: float, workers: int) -> int:
    """How many can each have a turn that is long enough to tell them apart."""
    return workers * max(round(max_seconds * _FIRST_ROUND_SHARE / SHORTEST_TURN), 1)


class Race:
    """Trains the candidates in rounds. Each round drops the weaker half, until there is a worker for each."""

    def __init__(self, record: Record, path: Path, jobs: dict[str, Job], pool: JobPool, max_seconds: float) -> None:
        """``jobs`` has each candidate's job, in a folder of its name. ``record`` is kept up to date at ``path``."""
        self._record = record
        self._path = path
        self._jobs = jobs
        self._pool = pool
        self._began = time.monotonic() - record.seconds
        self._deadline = self._began + max_seconds
        self._failures: list[Outcome] = []

    def run(self) -> str:
        """The winner's name."""
        record = self._record
        self._workers = self._pool.width(next(iter(self._jobs.values())))
        try:
            while not self._is_over():
                is_last = len(record.running) <= self._workers
                share = _LATER_ROUND_SHARE if record.round else _FIRST_ROUND_SHARE
                self._run_round(1 - LAST_EVALUATION_SHARE if is_last else share)
                if is_last or self._is_over():
                    break
                self._drop_the_weak()
        finally:
            self.save()
        for name in record.running:  # one that was broken off may have got further than its record says
            record.candidates[name].score = self._score_of(name)
        if not (ranking := self._ranking()):
            self._path.unlink()  # so that a call after the fault has been mended tries them all again
            raise common_error("No candidate could be trained.", self._failures)
        return ranking[0]

    def _is_over(self) -> bool:
        """Without any policy there would be nothing to return, so a first turn may run past the deadline."""
        entries = [self._record.candidates[name] for name in self._record.running]
        is_late = time.monotonic() > self._deadline and any(entry.score is not None for entry in entries)
        return not entries or is_late or any(entry.solved for entry in entries)

    def _run_round(self, share: float) -> None:
        record = self._record
        due = [name for name in record.running if record.candidates[name].rounds <= record.round]
        turn = share * (self._deadline - time.monotonic()) / math.ceil(len(record.running) / self._workers)
        self._pool.run([replace(self._jobs[name], turn=turn) for name in due], self._on_end, until=self._is_over)

    def _on_end(self, job: Job, outcome: Outcome) -> None:
        name = job.folder.name
        entry = self._record.candidates[name]
        entry.rounds = self._record.round + 1
        if "error" in outcome:
            entry.error = outcome["error"]
            self._failures.append(outcome)
            log.warning(f"The candidate {name} has failed: {entry.error} See {job.folder / LOG}.")
        else:
            entry.solved = outcome["solved"]
            entry.score = self._score_of(name)
            log.info(f"{name}: {entry.score:.4g} after {outcome['env_step']:,} steps{', solved' * entry.solved}.")
        self.save()

    def _score_of(self, name: str) -> float | None:
        best = RunFolder(self._jobs[name].folder).best
        return Checkpoint(best).content["eval_value"] if best.is_file() else None

    def _untrained_score_of(self, name: str) -> float:
        """What the candidate's first policy may score by luck."""
        first = RunFolder(self._jobs[name].folder).rows()[0]
        return first["eval_return"] + first["eval_std"]

    def _ranking(self, least_score: float = -math.inf) -> list[str]:
        """The best first. Of equal ones, the one that was expected to do better comes first.

        All scores up to ``least_score`` count as equal.
        """
        entries = {name: entry for name, entry in self._record.candidates.items() if name in self._record.running}
        scores = {
            name: (entry.solved, max(entry.score, least_score))
            for name, entry in entries.items()
            if entry.score is not None and not entry.error
        }
        return sorted(scores, key=scores.__getitem__, reverse=True)

    def _drop_the_weak(self) -> None:
        record = self._record
        keep = max(len(record.running) // 2 // self._workers, 1) * self._workers
        # Where doing nothing pays, each best policy is still the untrained one, and their order would be chance.
        untrained_score = max(map(self._untrained_score_of, self._ranking()), default=-math.inf)
        ranking = self._ranking(least_score=untrained_score)
        # An algorithm with replay often starts slowly and then overtakes, so the algorithms share the places evenly.
        algorithms = [record.candidates[name].algorithm for name in ranking]
        rank_in_algorithm = {name: algorithms[:rank].count(algorithms[rank]) for rank, name in enumerate(ranking)}
        record.running = sorted(ranking, key=rank_in_algorithm.__getitem__)[:keep]
        record.round += 1
        self.save()
        if record.running:
            log.info(f"Going on with {', '.join(record.running)}.")

    def save(self) -> None:
        """Write the record, with the time that has passed."""
        self._record.seconds = round(time.monotonic() - self._began, 1)
        write_json(self._path, asdict(self._record))
