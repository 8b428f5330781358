"""Reading and writing Minari datasets.

Files are read without the ``minari`` package, because it may import a module that a file names.
"""

import json
import os
import re
import warnings
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import gymnasium as gym
import numpy as np

from ding_like.data.datasets.columns import POLICY_UNITS, UNKNOWN_UNITS, Columns, episode_starts, map_arrays
from ding_like.data.datasets.validation import with_spaces
from ding_like.envs.registry import find_spec, plain_id
from ding_like.envs.spaces.serialization import rebuild_space
from ding_like.envs.spaces.text import columns_without_text, without_text
from ding_like.envs.spaces.tree import leaves, put_together, value_at
from ding_like.utils.errors import UsageError
from ding_like.utils.extras import require_extra
from ding_like.utils.seeding import seeded_construction

_FILE = "main_data.hdf5"
_PER_STEP = ("rewards", "terminations", "truncations")
_SPACES = {"observation_space": "observations", "action_space": "actions"}  # and the HDF5 node of each
_JPEG_START = b"\xff\xd8\xff\xe0\x00\x10JFIF"


def minari_folder(path: Path) -> Path | None:
    """The folder with the metadata, given a dataset's folder, its file, or its id."""
    root = Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")
    candidates = [path.parent] if path.name == _FILE else [path, path / "data"]
    if not path.exists():
        candidates.append(root / path / "data")
    return next((folder for folder in candidates if (folder / "metadata.json").is_file()), None)


def _space(stored: Any) -> gym.Space:
    """Rebuild a space from Minari's JSON."""

    def rebuilt(data: dict[str, Any]) -> gym.Space:
        match data["type"]:
            case "Dict":
                return gym.spaces.Dict([(key, rebuilt(part)) for key, part in data["subspaces"].items()])
            case "Tuple":
                return gym.spaces.Tuple(map(rebuilt, data["subspaces"]))
            case "Text":
                return gym.spaces.Text(1)  # it is dropped or refused, whatever its length
        return rebuild_space({"dtype": "int64", "start": 0, **data})

    return rebuilt(json.loads(stored))


def _registered_spaces(env_id: str | None) -> dict[str, gym.Space]:
    """The spaces of an env in the registry, if it can be made. The file's own entry point is never imported."""
    if env_id is None:
        return {}
    try:
        with seeded_construction(0), closing(gym.make(find_spec(env_id.rpartition(":")[2]))) as env:
            return {name: getattr(env, name) for name in _SPACES}
    except Exception:  # an agent that wants this env says why it cannot be used
        return {}


def _layout(node: Any) -> gym.Space:
    """A stand-in for an unknown space, with as much of it as reading an episode's HDF5 node needs."""
    if hasattr(node, "keys"):
        if "_index_0" in node:
            return gym.spaces.Tuple(_layout(node[f"_index_{index}"]) for index in range(len(node)))
        return gym.spaces.Dict([(key, _layout(part)) for key, part in node.items()])
    first = node[0]
    if isinstance(first, bytes):
        return gym.spaces.Text(1)
    is_jpeg = first.dtype == np.uint8 and first.ndim == 1 and first.tobytes().startswith(_JPEG_START)
    return gym.spaces.Box(0, 1, (1, 1) if is_jpeg else first.shape)


def _read(node: Any, space: gym.Space) -> Any:
    """Read an episode's observations or actions from an HDF5 node, decoding images that are stored as JPEG."""

    def leaf(path: tuple[Any, ...], part: Any) -> np.ndarray:
        array = value_at(node, tuple(f"_index_{key}" if isinstance(key, int) else key for key in path))[()]
        if array.dtype == object or (array.ndim == 2 and len(part.shape) > 1):
            import imageio.v3

            return np.stack([imageio.v3.imread(row.tobytes(), extension=".jpg") for row in array])
        return array

    return put_together(space, (leaf(*each) for each in leaves(space)))


def _read_episode(node: Any, obs_space: gym.Space, action_space: gym.Space) -> tuple[Any, ...]:
    obs = _read(node["observations"], obs_space)
    action = _read(node["actions"], action_space)
    return obs, action, *(node[name][()] for name in _PER_STEP)


def read_minari(folder: Path) -> Columns:
    import h5py

    try:
        metadata = json.loads((folder / "metadata.json").read_bytes())
        kind = metadata.get("data_format", "hdf5")
        if kind != "hdf5":
            raise UsageError(f"it is stored as {kind}; pass what minari.load_dataset gives")
        env_id = plain_id(SimpleNamespace(**json.loads(metadata.get("env_spec") or "{}")))
        spaces = {name: _space(metadata[name]) for name in _SPACES if name in metadata}
        if len(spaces) < len(_SPACES):  # Minari then takes them from the env
            spaces = _registered_spaces(env_id) | spaces
        unknown: Any = {name: None for name in _SPACES if name not in spaces}
        with h5py.File(folder / _FILE, "r") as file:
            names = sorted(file, key=lambda name: int(name.rpartition("_")[2]))  # episode_0, episode_1, ...
            spaces |= {name: _layout(file["episode_0"][_SPACES[name]]) for name in unknown}
            obs_space, action_space = without_text(spaces["observation_space"]), spaces["action_space"]
            episodes = (_read_episode(file[name], obs_space, action_space) for name in names)
            return replace(_joined(episodes, obs_space, action_space, env_id), **unknown)
    except (AttributeError, LookupError, OSError, RecursionError, TypeError, ValueError) as error:
        raise UsageError(f"The Minari dataset in {folder} cannot be read: {error}") from error


def from_minari(dataset: Any) -> Columns:
    """Convert the ``MinariDataset`` that ``minari.load_dataset`` returns."""
    episodes = (
        (columns_without_text(each.observations), each.actions, *(getattr(each, name) for name in _PER_STEP))
        for each in dataset.iterate_episodes()
    )
    obs_space = without_text(dataset.observation_space)
    return _joined(episodes, obs_space, dataset.action_space, plain_id(dataset.env_spec))


def _joined(episodes: Iterable[Any], obs_space: gym.Space, action_space: gym.Space, env_id: str | None) -> Columns:
    """Concatenate episodes, each ``(obs, action, reward, terminated, truncated)``, into columns of transitions."""
    rows = []
    for number, (obs, action, reward, terminated, truncated) in enumerate(episodes):
        first_path, _ = leaves(obs_space)[0]
        seen = len(value_at(obs, first_path))
        if seen != len(reward) + 1:
            raise UsageError(f"Episode {number} has {seen} observations for {len(reward)} steps, and needs one more.")
        terminated = np.array(terminated, bool).ravel()
        truncated = np.array(truncated, bool).ravel()
        truncated[-1:] |= ~terminated[-1:]
        before = map_arrays(lambda array: array[:-1], obs)
        after = map_arrays(lambda array: array[1:], obs)
        rows.append((before, action, np.float32(reward).ravel(), after, terminated, truncated))
    if not rows:
        raise UsageError("It has no episodes.")

    def column(parts: Any, space: gym.Space) -> Any:
        return put_together(space, (np.concatenate([value_at(p, path) for p in parts]) for path, _ in leaves(space)))

    obs, action, reward, next_obs, terminated, truncated = zip(*rows, strict=True)
    return Columns(
        obs=column(obs, obs_space),
        action=column(action, action_space),
        reward=np.concatenate(reward),
        next_obs=column(next_obs, obs_space),
        terminated=np.concatenate(terminated),
        truncated=np.concatenate(truncated),
        observation_space=obs_space,
        action_space=action_space,
        env_id=env_id,
    )


def write_minari(dataset: Columns, dataset_id: str) -> Any:
    minari = require_extra("minari", "minari", "to_minari")
    from minari.data_collector import EpisodeBuffer

    # Minari itself rejects a malformed id only after it has reserved it.
    if not re.fullmatch(r"([-\w]{2,}/)*[-\w]+-v\d+", dataset_id):
        raise UsageError(f"A Minari id looks like 'name-v0' or 'namespace/name-v0', unlike {dataset_id!r}.")
    if {POLICY_UNITS, UNKNOWN_UNITS} & set(dataset.ambiguities):
        raise UsageError("The actions may not be in the env's units. Read the file with load_dataset(path, env=...).")
    starts = episode_starts(dataset)
    dataset = with_spaces(dataset)
    space: Any = dataset.observation_space

    def episode(rows: slice) -> Any:
        both = ((value_at(dataset.obs, path), value_at(dataset.next_obs, path)) for path, _ in leaves(space))
        obs = put_together(space, (np.concatenate([before[rows], after[rows][-1:]]) for before, after in both))
        per_step = zip(_PER_STEP, (dataset.reward, dataset.terminated, dataset.truncated), strict=True)
        action = map_arrays(lambda array: array[rows], dataset.action)
        return EpisodeBuffer(observations=obs, actions=action, **{name: column[rows] for name, column in per_step})

    episodes = [episode(rows) for rows in map(slice, starts, [*starts[1:], len(dataset)])]
    spaces = {"observation_space": space, "action_space": dataset.action_space}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*(is set to None|env_spec is None)")  # an author, a description and so on
        spec = gym.registry.get(dataset.env_id or "")
        return minari.create_dataset_from_buffers(dataset_id, episodes, env=spec, **spaces, jpeg_encoding=False)
