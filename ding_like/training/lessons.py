"""A dataset that an agent learns from, and the note by which a run finds it again."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ding_like.data.dataset import Dataset, fingerprint
from ding_like.data.fitting import fitted
from ding_like.data.loading import load_dataset
from ding_like.data.replay import Replay
from ding_like.data.stored import rollouts
from ding_like.envs.interface import Interface
from ding_like.files import user_path
from ding_like.training.collector import for_learning
from ding_like.training.core import Core

Note = dict[str, Any]


@dataclass(frozen=True)
class Lessons:
    """Runs do not store the data, which may be large."""

    dataset: Dataset
    note: Note

    @classmethod
    def of(cls, source: Any, interface: Interface, time_limit: int | None, read: Dataset | None = None) -> "Lessons":
        """``source`` is what ``load_dataset`` takes, and ``read`` what it gave, if that has been done."""
        dataset = replace(load_dataset(source) if read is None else read, frames=interface.frames)
        dataset = fitted(dataset, interface.observation_space, interface.action_space, time_limit)
        path = None
        if isinstance(source, str | os.PathLike):  # a Minari id, or a .pkl that stands for another file, may not exist
            path = user_path(source)
            path = path.resolve() if path.exists() or path.suffix else path
        return cls(dataset, {"path": path and str(path), "time_limit": time_limit, "fingerprint": fingerprint(dataset)})

    @classmethod
    def again(cls, note: Note, source: Any, interface: Interface, how: str) -> "Lessons":
        """From ``source`` or, without one, from where it was. ``how`` shows the user how to pass it."""
        if source is None and note["path"] is None:
            raise ValueError(f"The run's data did not come from a file. Pass it again: {how}.")
        try:
            lessons = cls.of(note["path"] if source is None else source, interface, note["time_limit"])
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{error} If the run's data has moved, pass it: {how}.") from None
        if lessons.note["fingerprint"] != note["fingerprint"]:
            name = lessons.note["path"] or "The data that was passed"
            raise ValueError(f"{name} is not the data that the run learned from. Pass that: {how}.")
        return lessons

    def observe(self, core: Core) -> None:
        """Give normalisers that have seen nothing the data's statistics."""
        if (inputs := core.policy.inputs).is_blank:
            inputs.cut()
            for rollout in self._rollouts(core):
                inputs.observe(rollout)
            inputs.cut()

    def replay(self, core: Core) -> Replay:
        cfg = core.policy.cfg
        replay = Replay(len(self.dataset), core.policy.device, cfg.gamma, getattr(cfg, "nstep", 1))
        for rollout in self._rollouts(core):
            replay.add(rollout)
        return replay

    def _rollouts(self, core: Core) -> Any:
        raw = rollouts(self.dataset, core.observations, core.actions)
        return (for_learning(rollout, core.config.env, core.policy.cfg.learn.ignore_done) for rollout in raw)
