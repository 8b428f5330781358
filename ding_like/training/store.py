"""Snapshots: a checkpoint together with all else that it takes to finish a ``train`` call."""

import time
from dataclasses import asdict
from typing import Any

from ding_like.checkpoint.checkpoint import Checkpoint, CheckpointMeta, checkpoint_content
from ding_like.checkpoint.replay_files import REPLAY_KEYS, ReplayFiles
from ding_like.checkpoint.run_folder import RunFolder
from ding_like.checkpoint.snapshot import TrainArgs, TrainProgress
from ding_like.checkpoint.tensor_files import write_tensors
from ding_like.config.tree import ConfigError, at, under
from ding_like.loggers.csv import CSVLogger
from ding_like.policy.state import AgentState
from ding_like.training.loops import Loop
from ding_like.utils.log import log
from ding_like.utils.seeding import random_state, set_random_state

_SHARE_OF_TIME = 0.01  # that the snapshots which are due by iteration may take


class Snapshots:
    def __init__(self, loop: Loop, folder: RunFolder, origin: CheckpointMeta, plan: TrainArgs) -> None:
        self._loop, self._core, self._folder, self._origin, self._plan = loop, loop.core, folder, origin, plan
        self._files = ReplayFiles(folder.replay)
        self._last, self._cost = time.monotonic(), 0.0

    def due(self, by_iteration: bool) -> bool:
        waited = time.monotonic() - self._last
        return waited >= self._plan.save_seconds or (by_iteration and waited * _SHARE_OF_TIME >= self._cost)

    def take(self, standing: TrainProgress, table: CSVLogger, eval_value: float | None) -> None:
        """``eval_value`` says that this state is the run's best. That file is written second, so that it never is
        ahead of the snapshot.
        """
        began, core, loop = time.monotonic(), self._core, self._loop
        content = checkpoint_content(core, self._origin, eval_value)
        content["snapshot"] = {
            "plan": asdict(self._plan),
            "standing": asdict(standing),
            "rows": table.sync(),
            "random": random_state(core.policy.generator),
            "returns": list(loop.returns),
            "owed": loop.owed,
            "replay": self._files.write(core.replay) if core.replay else None,
        }
        write_tensors(self._folder.snapshot, content)
        self._files.prune()
        self._last = time.monotonic()
        self._cost = self._last - began
        self._write_best(content)

    def _write_best(self, content: Any) -> None:
        if content["eval_value"] is not None:
            write_tensors(self._folder.best, {key: value for key, value in content.items() if key != "snapshot"})

    def go_on_from(self, snapshot: Checkpoint) -> None:
        """For any training that starts where the snapshot was taken."""
        core, stored = self._core, snapshot.content["snapshot"]["replay"]
        if stored and self._folder.replay.is_dir():
            if not core.replay.written:
                _check_replay_keys(core, snapshot)
            self._files.adopt(stored, core)
        elif stored and not core.replay.written:
            log.warning(f"{self._folder.replay} is gone, so training goes on with an empty replay buffer.")
        self._write_best(snapshot.content)

    def resume(self, snapshot: Checkpoint) -> TrainProgress:
        stored = snapshot.content["snapshot"]
        set_random_state(self._core.policy.generator, stored["random"])
        self._loop.returns.extend(stored["returns"])
        self._loop.owed = stored["owed"]
        return TrainProgress(**stored["standing"])


def borrow_replay(core: AgentState, folder: RunFolder, checkpoint: Checkpoint) -> None:
    """Read a snapshot's buffer now, for an agent that goes on in another folder."""
    if (stored := checkpoint.content.get("snapshot", {}).get("replay")) and folder.replay.is_dir():
        _check_replay_keys(core, checkpoint)
        core.replay = core.policy.make_replay()
        ReplayFiles(folder.replay).adopt(stored, core)


def _check_replay_keys(core: AgentState, snapshot: Checkpoint) -> None:
    for key in snapshot.changed_keys(core.config):
        if under(key, REPLAY_KEYS):
            raise ConfigError(
                f"The run's replay buffer was filled with cfg key {key!r} = {at(snapshot.cfg, key)!r}. Set it back, "
                "or give the checkpoint to a new agent as policy_state_dict."
            )
