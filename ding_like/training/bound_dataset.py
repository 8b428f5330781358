"""A dataset that an agent learns from, bound to the agent's spaces."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import torch

from ding_like.data.batch import Rollout
from ding_like.data.datasets.dataset import Dataset, fingerprint
from ding_like.data.datasets.loading import load_dataset, read_source, source_paths
from ding_like.data.datasets.sources import Reading, as_source, origin_of
from ding_like.data.datasets.tables.request import Table, is_data_frame
from ding_like.data.datasets.tensors import rollouts, shared_columns
from ding_like.data.datasets.validation import fitted, with_units
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.shaping import for_learning
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError
from ding_like.utils.files import places_aside, user_path
from ding_like.utils.log import log


@dataclass(frozen=True)
class BoundDataset:
    """A dataset that has been checked against an agent's spaces: offline data, or demonstrations.

    A run stores only ``dataset_ref``, the path, time limit and fingerprint by which it finds the data again,
    and for a table how it was read.
    """

    dataset: Dataset
    dataset_ref: dict[str, Any]

    @classmethod
    def load(cls, source: Any, env_spaces: EnvSpaces, time_limit: int | None, loaded: Dataset | None = None) -> Self:
        """``source`` is what ``load_dataset`` takes, and ``loaded`` what that gave, if it has been called already."""
        dataset = replace(load_dataset(source) if loaded is None else loaded, frames=env_spaces.frames)
        if env_spaces.column_names and dataset.column_names:
            env_spaces.column_names.check_same(dataset.column_names)
        elif dataset.column_names:  # the agent has learned from an env alone
            dataset.column_names.check_order_is_stated()
        dataset = fitted(dataset, env_spaces.observation_space, env_spaces.action_space, time_limit)
        path = None
        if isinstance(source, Reading):
            source, time_limit = source.source, source.time_limit or time_limit
        table = source.stored() if isinstance(source, Table) else None
        if table:
            source = source.source
        if isinstance(source, str | os.PathLike):  # a Minari id, or a .pkl that stands for another file, may not exist
            path = user_path(source)
            path = path.resolve() if path.exists() or path.suffix else path
        ref = {"path": path and str(path), "time_limit": time_limit, "fingerprint": fingerprint(dataset)}
        return cls(dataset, ref | ({"table": table} if table else {}))

    @classmethod
    def reload(cls, ref: dict[str, Any], source: Any, env_spaces: EnvSpaces, how: str) -> Self:
        """A run's data, from ``source`` or, without one, from where it was. ``how`` shows the user how to pass it."""
        if source is not None:
            return cls._load_same(ref, source, env_spaces, how)
        if ref["path"] is None:
            raise UsageError(f"The run's data did not come from a file alone. Pass it again: {how}.")
        try:
            return cls._load_same(ref, ref["path"], env_spaces, how)
        except (FileNotFoundError, UsageError):
            # A later `collect_data`, or another run in that folder, may have moved it aside.
            for moved in (each for path in source_paths(ref["path"]) for each in places_aside(path)):
                with contextlib.suppress(FileNotFoundError, UsageError):
                    bound = cls._load_same(ref, moved, env_spaces, how)
                    log.info(f"The run's data has been moved to {moved}, and is read from there.")
                    return bound
            raise

    @classmethod
    def _load_same(cls, ref: dict[str, Any], source: Any, env_spaces: EnvSpaces, how: str) -> Self:
        if "table" in ref and (isinstance(source, str | os.PathLike) or is_data_frame(source)):
            source = Table(source, ref["table"]["columns"], ref["table"]["options"])
        try:
            dataset = read_source(as_source(source, None, {}))
        except FileNotFoundError as error:
            raise FileNotFoundError(f"{error} If the run's data has moved, pass it: {how}.") from None
        # The fingerprint tells how the run has read the data, so the user need not state that again.
        names = dataset.column_names and replace(dataset.column_names, unordered=[])
        dataset = replace(dataset, doubts={}, column_names=names)
        fault = ""
        for units in ("env", "policy"):
            try:
                bound = cls.load(source, env_spaces, ref["time_limit"], with_units(dataset, units))
                if bound.dataset_ref["fingerprint"] == ref["fingerprint"]:
                    return bound
            except UsageError as error:
                fault = fault or f" {error}"
        name = origin if isinstance(origin := origin_of(source), str | os.PathLike) else "The data that was passed"
        raise UsageError(f"{name} is not the data that the run learned from. Pass that: {how}.{fault}")

    @property
    def paths(self) -> list[Path]:
        """Where the data was read, if it was given by a path."""
        return source_paths(self.dataset_ref["path"])

    def fit_normalisers(self, state: AgentState) -> None:
        """Give normalisers that have seen nothing the data's statistics."""
        preprocessor = state.policy.preprocessor
        if preprocessor.is_blank:
            preprocessor.end_episodes()
            for rollout in self._rollouts(state):
                preprocessor.observe(rollout)
            preprocessor.end_episodes()

    def as_replay(self, state: AgentState) -> ReplayBuffer:
        cfg = state.policy.cfg
        replay = ReplayBuffer(len(self.dataset), state.policy.device, cfg.gamma, getattr(cfg, "nstep", 1))
        if state.policy.preprocessor.stored is state.observations:
            replay.share(shared_columns(self.dataset, state.observations, state.policy.device))
        for rollout in self._rollouts(state):
            replay.add(rollout)
        if state.policy.needs_next_action:
            has_next = torch.as_tensor(~(self.dataset.terminated | self.dataset.truncated), device=replay.device)
            replay.columns |= {"next_action": replay.columns["action"].roll(-1, 0), "has_next_action": has_next}
        return replay

    def _rollouts(self, state: AgentState) -> Iterator[Rollout]:
        for rollout in rollouts(self.dataset, state.observations, state.actions):
            yield state.policy.preprocessor.shrink(for_learning(rollout, state.config))
