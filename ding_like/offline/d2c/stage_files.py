"""A stage's files, with a JSON record of its step and of the data and settings that it was trained with."""

import json
import shutil
from collections.abc import Callable, Collection
from pathlib import Path

import torch

from ding_like.checkpoint.migrations import upgrade_stage_settings
from ding_like.checkpoint.tensor_files import read_tensors, write_tensors
from ding_like.config.tree import Tree, differences, storable
from ding_like.utils.errors import DamagedFile, UsageError
from ding_like.utils.files import aside, move_into, read_record, remove_scratch, write_json
from ding_like.utils.log import log
from ding_like.utils.seeding import random_state, set_random_state

FORMAT_VERSION = 1

_WEIGHT_SUFFIXES = (".pth", "_policy.pth", "_partial.pth", "_random.pth")
_ALL_SUFFIXES = (*_WEIGHT_SUFFIXES, "_train_log", "_run", ".json")


class StageFiles:
    """The files of one stage, which share a path prefix.

    An agent's ``save`` need not be atomic: the earlier files are backed up until it has returned.
    """

    def __init__(self, prefix: Path, settings: Tree) -> None:
        self.prefix = prefix
        self.step = 0
        self._settings = json.loads(json.dumps(storable(settings)))
        self.change: str | None = None  # the first key in which `settings` differ from the recorded ones
        record = self.path(".json")
        if record.is_file():
            self.step, old_settings, was_saving = read_record(record, FORMAT_VERSION, "step", "settings", "saving")
            upgraded = upgrade_stage_settings(old_settings, self._settings)
            self.change = next(iter(differences(upgraded, self._settings)), None)
            if was_saving:
                self._copy_weights(self.path("_previous"), prefix.parent)
                self._write_record(old_settings, saving=False)
            self._remove_leftovers()
        for ending in (*_WEIGHT_SUFFIXES, ".json"):
            remove_scratch(self.path(ending))

    def path(self, ending: str) -> Path:
        return Path(f"{self.prefix}{ending}")

    def check_recorded(self, *, may_be_users: bool) -> None:
        """Refuse weights that have lost their record, since they may be of other data.

        As in D2C, a user may put a file there for their own agent to read. No Trainer's ``_random.pth`` is beside that.
        """
        found = [self.path(ending) for ending in _WEIGHT_SUFFIXES if self.path(ending).is_file()]
        is_users = may_be_users and self.path("_random.pth") not in found
        if found and not is_users and not self.path(".json").is_file():
            raise UsageError(
                f"{found[0]} lacks {self.path('.json').name}, which says from what data it was trained. "
                "Put that beside it, or move the stage's files away to train it anew."
            )

    def begin(self, inputs: Collection[Path]) -> None:
        """Record the settings. Files that were trained with other settings, less ``inputs``, are first moved aside."""
        if self.change:
            destination = aside(self.prefix)
            move_into(destination, map(self.path, _ALL_SUFFIXES), inputs)
            log.warning(
                f"{self.change!r} has changed, so {self.prefix} is trained anew. The earlier one is in {destination}."
            )
            self.step = 0
            self.change = None
        self._write_record(self._settings, saving=False)

    def commit(self, save: Callable[[str], object], step: int, *, partial: bool = False) -> None:
        """Call ``save`` with the path prefix, so that a crash leaves either the old files or the new ones."""
        self._copy_weights(self.prefix.parent, self.path("_previous"))
        self._write_record(self._settings, saving=True)
        save(str(self.path("_partial" if partial else "")))
        self.step = step
        self._write_record(self._settings, saving=False)
        self._remove_leftovers()

    def _remove_leftovers(self) -> None:
        """Delete what a save has made needless. A crash may have come before that was done."""
        if self.path("_previous").exists():
            shutil.rmtree(self.path("_previous"))
        if self.path(".pth").is_file():
            self.path("_partial.pth").unlink(missing_ok=True)

    def discard_partial(self, fault: DamagedFile) -> None:
        """Set a damaged, unfinished model aside, so that the stage starts anew."""
        partial = self.path("_partial.pth")
        moved = partial.rename(aside(partial, ".pth"))
        log.warning(f"{fault} It is now {moved}, and the stage is trained anew.")
        self.step = 0
        self._write_record(self._settings, saving=False)

    def save_random_state(self, seed: int) -> None:
        """Store the global generators, from which a user's agent draws its batches. Call it within ``commit``."""
        write_tensors(self.path("_random.pth"), {"seed": seed, **random_state(torch.default_generator)})

    def restore_random_state(self, seed: int) -> None:
        """Go on with the stored generators, unless they are of another seed, which may share this stage's model."""
        path = self.path("_random.pth")
        if path.is_file():
            try:
                stored = read_tensors(path)
            except DamagedFile as error:
                log.warning(f"{error} Training goes on with other random numbers than an unbroken run's.")
                return
            if stored["seed"] == seed:
                set_random_state(torch.default_generator, stored)

    def _copy_weights(self, source: Path, destination: Path) -> None:
        destination.mkdir(exist_ok=True)
        for name in (self.path(ending).name for ending in _WEIGHT_SUFFIXES):
            (destination / name).unlink(missing_ok=True)
            if (source / name).is_file():
                shutil.copy2(source / name, destination / name)

    def _write_record(self, settings: Tree, *, saving: bool) -> None:
        record = {"format_version": FORMAT_VERSION, "step": self.step, "saving": saving, "settings": settings}
        write_json(self.path(".json"), record)
