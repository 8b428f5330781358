"""A stage's files, with a JSON record of its step and of the data and settings that it was trained with."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from ding_like.config.tree import Tree, differences, storable
from ding_like.utils.errors import UsageError
from ding_like.utils.files import aside, atomic, check_version
from ding_like.utils.log import log

FORMAT_VERSION = 1

_WEIGHT_SUFFIXES = (".pth", "_policy.pth", "_partial.pth")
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
            try:
                stored = json.loads(record.read_bytes())
                version = stored["format_version"]
                step = stored["step"]
                old_settings = stored["settings"]
                save_interrupted = stored["saving"]
            except (ValueError, LookupError, TypeError) as error:
                raise UsageError(f"{record} is damaged, or was not written by ding_like ({error!r}).") from None
            check_version(record, version, FORMAT_VERSION)
            self.step = step
            self.change = next(iter(differences(old_settings, self._settings)), None)
            if save_interrupted:
                self._copy_weights(self.path("_previous"), prefix.parent)
                self._write_record(old_settings, saving=False)

    def path(self, ending: str) -> Path:
        return Path(f"{self.prefix}{ending}")

    def begin(self) -> None:
        """Record the settings. Files that were trained with other settings are first moved aside."""
        if self.change:
            destination = aside(self.prefix)
            destination.mkdir()
            for path in filter(Path.exists, map(self.path, _ALL_SUFFIXES)):
                path.rename(destination / path.name)
            log.warning(
                f"{self.change!r} has changed, so {self.prefix} is trained anew. The earlier one is in {destination}."
            )
            self.step = 0
            self.change = None
        self._write_record(self._settings, saving=False)

    def commit(self, save: Callable[[str], object], step: int, *, partial: bool = False) -> None:
        """Call ``save`` with the path prefix, so that a crash leaves either the old files or the new ones."""
        previous = self.path("_previous")
        self._copy_weights(self.prefix.parent, previous)
        self._write_record(self._settings, saving=True)
        save(str(self.path("_partial" if partial else "")))
        self.step = step
        self._write_record(self._settings, saving=False)
        shutil.rmtree(previous)
        if not partial:
            self.path("_partial.pth").unlink(missing_ok=True)

    def _copy_weights(self, source: Path, destination: Path) -> None:
        destination.mkdir(exist_ok=True)
        for name in (self.path(ending).name for ending in _WEIGHT_SUFFIXES):
            (destination / name).unlink(missing_ok=True)
            if (source / name).is_file():
                shutil.copy2(source / name, destination / name)

    def _write_record(self, settings: Tree, *, saving: bool) -> None:
        record = {"format_version": FORMAT_VERSION, "step": self.step, "saving": saving, "settings": settings}
        with atomic(self.path(".json")) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")
