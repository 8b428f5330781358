"""A stage's files, with a record of how far it has come, and with which data and settings."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

from ding_like.config.tree import Tree, differences, storable
from ding_like.utils.errors import UsageError
from ding_like.utils.files import aside, atomic, check_version
from ding_like.utils.log import log

FORMAT_VERSION = 1

_WEIGHTS = (".pth", "_policy.pth", "_partial.pth")
_ALL = (*_WEIGHTS, "_train_log", "_run", ".json")


class StageFiles:
    """An agent's ``save`` need not be atomic: a copy of the earlier files stands by until it has returned."""

    def __init__(self, prefix: Path, settings: Tree) -> None:
        self.prefix, self.step = prefix, 0
        self._settings = json.loads(json.dumps(storable(settings)))
        self.change: str | None = None  # the first key in which the record differs
        if (record := self.path(".json")).is_file():
            try:
                stored = json.loads(record.read_bytes())
                version, step, was, torn = (stored[key] for key in ("format_version", "step", "settings", "saving"))
            except (ValueError, LookupError, TypeError) as error:
                raise UsageError(f"{record} is damaged, or was not written by ding_like ({error!r}).") from None
            check_version(record, version, FORMAT_VERSION)
            self.step, self.change = step, next(iter(differences(was, self._settings)), None)
            if torn:
                self._mirror(self.path("_previous"), prefix.parent)
                self._record(was, saving=False)

    def path(self, ending: str) -> Path:
        return Path(f"{self.prefix}{ending}")

    def begin(self) -> None:
        """What was trained otherwise is moved aside."""
        if self.change:
            (destination := aside(self.prefix)).mkdir()
            for path in filter(Path.exists, map(self.path, _ALL)):
                path.rename(destination / path.name)
            log.warning(
                f"{self.change!r} has changed, so {self.prefix} is trained anew. The earlier one is in {destination}."
            )
            self.step, self.change = 0, None
        self._record(self._settings, saving=False)

    def commit(self, save: Callable[[str], object], step: int, *, partial: bool = False) -> None:
        self._mirror(self.prefix.parent, previous := self.path("_previous"))
        self._record(self._settings, saving=True)
        save(str(self.path("_partial" if partial else "")))
        self.step = step
        self._record(self._settings, saving=False)
        shutil.rmtree(previous)
        if not partial:
            self.path("_partial.pth").unlink(missing_ok=True)

    def _mirror(self, source: Path, destination: Path) -> None:
        destination.mkdir(exist_ok=True)
        for name in (self.path(ending).name for ending in _WEIGHTS):
            (destination / name).unlink(missing_ok=True)
            if (source / name).is_file():
                shutil.copy2(source / name, destination / name)

    def _record(self, settings: Tree, *, saving: bool) -> None:
        record = {"format_version": FORMAT_VERSION, "step": self.step, "saving": saving, "settings": settings}
        with atomic(self.path(".json")) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")
