"""A dataset that an agent learns from, and the note by which a run finds it again."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ding_like.collect.collector import for_learning
from ding_like.data.datasets.dataset import Dataset, fingerprint
from ding_like.data.datasets.loading import load_dataset
from ding_like.data.datasets.tensors import rollouts
from ding_like.data.datasets.validation import fitted
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError
from ding_like.utils.files import user_path

Note = dict[str, Any]


@dataclass(frozen=True)
class BoundDataset:
    """Runs do not store the data, which may be large."""

    dataset: Dataset
    note: Note

    @classmethod
    def of(
        cls, source: Any, env_spaces: EnvSpaces, time_limit: int | None, read: Dataset | None = None
    ) -> "BoundDataset":
        """``source`` is what ``load_dataset`` takes, and ``read`` what it gave, if that has been done."""
        dataset = replace(load_dataset(source) if read is None else read, frames=env_spaces.frames)
        dataset = fitted(dataset, env_spaces.observation_space, env_spaces.action_space, time_limit)
        path = None
        if isinstance(source, str | os.PathLike):  # a Minari id, or a .pkl that stands for another file, may not exist
            path = user_path(source)
            path = path.resolve() if path.exists() or path.suffix else path
        return cls(dataset, {"path": path and str(path), "time_limit": time_limit, "fingerprint": fingerprint(dataset)})

    @classmethod
    def again(cls, note: Note, source: Any, env_spaces: EnvSpaces, how: str) -> "BoundDataset":
        """From ``source`` or, without one, from where it was. ``how`` shows the user how to pass it."""
        if source is None and note["path"] is None:
            raise UsageError(f"The run's data did not come from a file. Pass it again: {how}.")
        try:
            lessons = cls.of(note["path"] if source is None else source, env_spaces, note["time_limit"])
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{error} If the run's data has moved, pass it: {how}.") from None
        if lessons.note["fingerprint"] != note["fingerprint"]:
            name = lessons.note["path"] or "The data that was passed"
            raise UsageError(f"{name} is not the data that the run learned from. Pass that: {how}.")
        return lessons

    def observe(self, core: AgentState) -> None:
        """Give normalisers that have seen nothing the data's statistics."""
        if (inputs := core.policy.inputs).is_blank:
            inputs.cut()
            for rollout in self._rollouts(core):
                inputs.observe(rollout)
            inputs.cut()

    def replay(self, core: AgentState) -> ReplayBuffer:
        cfg = core.policy.cfg
        replay = ReplayBuffer(len(self.dataset), core.policy.device, cfg.gamma, getattr(cfg, "nstep", 1))
        for rollout in self._rollouts(core):
            replay.add(rollout)
        return replay

    def _rollouts(self, core: AgentState) -> Any:
        raw = rollouts(self.dataset, core.observations, core.actions)
        return (for_learning(rollout, core.config.env, core.policy.cfg.learn.ignore_done) for rollout in raw)
