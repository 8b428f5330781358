"""Minari's datasets. They are read without its package, which may import what a file names."""

import json
import os
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.data.datasets.arrays import UNIT_ACTIONS
from ding_like.data.datasets.dataset import Dataset, episode_starts, mapped
from ding_like.data.datasets.validation import with_spaces
from ding_like.envs.registry import plain_id
from ding_like.envs.spaces.serialization import rebuild_space
from ding_like.envs.spaces.tree import leaves, put_together, value_at
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra

_FILE = "main_data.hdf5"


def minari_folder(path: Path) -> Path | None:
    """The folder with the metadata, given a dataset's folder, its file, or its id."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    candidates = [path.parent] if path.name == _FILE else [path, path / "data"]
    candidates += [] if path.exists() else [root / path / "data"]
    return next((folder for folder in candidates if (folder / "metadata.json").is_file()), None)


def _space(stored: Any) -> gym.Space:
    def translated(data: dict[str, Any]) -> dict[str, Any]:
        parts = data.get("subspaces", [])
        if data["type"] == "Dict":
            return {"type": "Dict", "spaces": [[key, translated(part)] for key, part in parts.items()]}
        return {"dtype": "int64", "start": 0, **data, "spaces": [translated(part) for part in parts]}

    return rebuild_space(translated(json.loads(stored)))


def _read(node: Any, space: gym.Space) -> Any:
    def leaf(path: tuple[Any, ...], part: Any) -> np.ndarray:
        array = value_at(node, tuple(f"_index_{key}" if isinstance(key, int) else key for key in path))[()]
        if array.dtype == object or (array.ndim == 2 and len(part.shape) > 1):
            import imageio.v3

            return np.stack([imageio.v3.imread(row.tobytes(), extension=".jpg") for row in array])
        return array

    return put_together(space, (leaf(*each) for each in leaves(space)))


def read_minari(folder: Path) -> Dataset:
    import h5py

    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
        if (kind := metadata.get("data_format", "hdf5")) != "hdf5":
            raise UsageError(f"it is stored as {kind}; pass what minari.load_dataset gives")
        spaces = _space(metadata["observation_space"]), _space(metadata["action_space"])
        env_id = plain_id(SimpleNamespace(**json.loads(metadata.get("env_spec") or "{}")))
        with h5py.File(folder / _FILE, "r") as file:
            groups = (file[name] for name in sorted(file, key=lambda name: int(name.rpartition("_")[2])))
            episodes = (
                (*map(_read, (g["observations"], g["actions"]), spaces), *(g[name][()] for name in _PER_STEP))
                for g in groups
            )
            return _joined(episodes, *spaces, env_id)
    except (KeyError, OSError, ValueError) as error:
        raise UsageError(f"The Minari dataset in {folder} cannot be read: {error}") from error


_PER_STEP = ("rewards", "terminations", "truncations")


def from_minari(source: Any) -> Dataset:
    """From the object that Minari's package gives."""
    episodes = (
        (each.observations, each.actions, *(getattr(each, name) for name in _PER_STEP))
        for each in source.iterate_episodes()
    )
    return _joined(episodes, source.observation_space, source.action_space, plain_id(source.env_spec))


def _joined(episodes: Iterable[Any], obs_space: gym.Space, action_space: gym.Space, env_id: str | None) -> Dataset:
    rows = []
    for number, (obs, action, reward, terminated, truncated) in enumerate(episodes):
        if (seen := len(value_at(obs, leaves(obs_space)[0][0]))) != len(reward) + 1:
            raise UsageError(f"Episode {number} has {seen} observations for {len(reward)} steps, and needs one more.")
        terminated, truncated = np.array(terminated, bool).ravel(), np.array(truncated, bool).ravel()
        truncated[-1:] |= ~terminated[-1:]
        before, after = (mapped(lambda array, part=part: array[part], obs) for part in (np.s_[:-1], np.s_[1:]))  # type: ignore[misc]
        rows.append((before, action, np.float32(reward).ravel(), after, terminated, truncated))
    if not rows:
        raise UsageError("It has no episodes.")

    def column(parts: Any, space: gym.Space | None) -> Any:
        if space is None:
            return np.concatenate(parts)
        return put_together(space, (np.concatenate([value_at(p, path) for p in parts]) for path, _ in leaves(space)))

    columns: Any = map(column, zip(*rows, strict=True), (obs_space, action_space, None, obs_space, None, None))
    return replace(Dataset(*columns), observation_space=obs_space, action_space=action_space, env_id=env_id)


def write_minari(dataset: Dataset, dataset_id: str) -> Any:
    minari = require_extra("minari", "minari", "to_minari")
    from minari.data_collector import EpisodeBuffer

    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id):  # Minari finds out only after it has taken the id
        raise UsageError(f"A Minari id looks like 'name-v0' or 'namespace/name-v0', unlike {dataset_id!r}.")
    if UNIT_ACTIONS in dataset._doubts:
        raise UsageError(
            "DI-engine's actions are not in the env's units. Read the file with load_dataset(path, env=...)."
        )
    dataset, starts = with_spaces(dataset), episode_starts(dataset)
    space: Any = dataset.observation_space

    def episode(rows: slice) -> Any:
        both = ((value_at(dataset.obs, path), value_at(dataset.next_obs, path)) for path, _ in leaves(space))
        obs = put_together(space, (np.concatenate([before[rows], after[rows][-1:]]) for before, after in both))
        per_step = zip(_PER_STEP, (dataset.reward, dataset.terminated, dataset.truncated), strict=True)
        action = mapped(lambda array: array[rows], dataset.action)
        return EpisodeBuffer(observations=obs, actions=action, **{name: column[rows] for name, column in per_step})

    episodes = [episode(rows) for rows in map(slice, starts, [*starts[1:], len(dataset)])]
    spaces = {"observation_space": space, "action_space": dataset.action_space}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(is set to None|env_spec is None)")  # an author, a description and so on
        spec = gym.registry.get(dataset.env_id or "")
        return minari.create_dataset_from_buffers(dataset_id, episodes, env=spec, **spaces, jpeg_encoding=False)
