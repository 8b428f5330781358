"""``load_dataset``: detects a dataset's format, reads it and validates it."""

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import gymnasium as gym
import numpy as np

from ding_like.data.datasets.arrays import NAMES, check_columns, from_arrays
from ding_like.data.datasets.columns import COLUMNS, LIMITS_IN_DONE, LIMITS_UNMARKED, POLICY_UNITS, UNKNOWN_UNITS
from ding_like.data.datasets.dataset import Dataset
from ding_like.data.datasets.hdf5 import FORMAT, dataset_file, read_dataset
from ding_like.data.datasets.minari import from_minari, minari_folder, read_minari
from ding_like.data.datasets.sources import Reading, as_source
from ding_like.data.datasets.tables.request import Table
from ding_like.data.datasets.tables.steps import from_table
from ding_like.data.datasets.unread_ends import LIKE_AN_END
from ding_like.data.datasets.validation import fitted, with_units
from ding_like.envs.factory import EnvFactory
from ding_like.envs.spaces.env_spaces import EnvSpaces
from ding_like.utils.arguments import whole
from ding_like.utils.errors import UsageError, UsageTypeError
from ding_like.utils.files import fixed_path, user_path
from ding_like.utils.seeding import seeded_construction

_KNOWN = {name for names in NAMES.values() for name in names}  # of a file's other entries, only a few are read


def load_dataset(
    source: Any,
    *,
    columns: Mapping[str, Any] | None = None,
    env: Any = None,
    observation_space: gym.Space | None = None,
    action_space: gym.Space | None = None,
    action_units: Literal["env", "policy"] | None = None,
    ignore: str | Sequence[str] = (),
    time_limit: float | None = None,
    clip_actions: bool = False,
    **read_options: Any,
) -> Dataset:
    """Read and check a dataset.

    Args:
        source: The path that ``collect_data`` was given; an HDF5 file of DI-engine or D4RL; a Minari dataset, its
            folder or its id; an ``.npz`` file or a dict of arrays; a ``ReplayBuffer``; a CSV, TSV or Parquet file,
            a folder of those, or a DataFrame; a buffer that d3rlpy has dumped.
        columns: For a table, the names of the columns that are its ``obs`` and its ``action`` and, if it has those,
            its ``reward`` (or a function of the table), ``episode``, ``terminated``, ``truncated`` and ``time``.
        env: An id or an env, which the data must fit. It supplies the spaces and the time limit.
        observation_space, action_space: For a source that states none, if there is no env.
        action_units: ``'env'`` if the env took the actions as they are stored, or ``'policy'`` if [-1, 1] stands for
            its bounds. A file in DI-engine's layout needs it where the two differ, unless DI-engine has written it.
        ignore: The columns that look like the ends of episodes, but are none.
        time_limit: The steps after which episodes were cut, or ``math.inf``, if the source does not mark that.
        clip_actions: Whether continuous actions beyond the bounds are clipped even if there are very many.
        read_options: For a table: ``missing='drop'`` or ``'hold'`` for empty cells, and options of ``pandas.read_csv``.
    """
    read_options.update(action_units=action_units, ignore=ignore, time_limit=time_limit)
    dataset = read_source(as_source(source, columns, read_options))
    for name, doubt in dataset.doubts.items():
        raise UsageError(f"The dataset's {name!r} {doubt}. To go on as it is, pass ignore={list(dataset.doubts)}.")
    if env is None:
        observation_space = dataset.observation_space if observation_space is None else observation_space
        action_space = dataset.action_space if action_space is None else action_space
        if clip_actions and action_space is None:
            raise UsageError("clip_actions needs bounds, and the dataset states none. Give env= or action_space=.")
        return fitted(dataset, observation_space, action_space, clip_actions=clip_actions)
    if observation_space is not None or action_space is not None:
        raise UsageError("Give either env or spaces, since an env has its own.")
    with seeded_construction(0):
        factory = EnvFactory(env, shaping_of(dataset))
    return fitted_to(dataset, factory, clip_actions=clip_actions)


def fixed_source(source: Any) -> Any:
    """A source for ``load_dataset`` that does not depend on the working directory, which an env may change."""
    if isinstance(source, Reading | Table):
        return replace(source, source=fixed_source(source.source))
    if not isinstance(source, str | os.PathLike):
        return source
    path = fixed_path(source)
    return path if path.exists() or path.suffix else source  # else it may be a Minari id


def source_paths(source: Any) -> list[Path]:
    """If a source is a path: that path, and the file that it stands for if it is a folder or a ``.pkl``."""
    return [user_path(source), dataset_file(source)] if isinstance(source, str | os.PathLike) else []


def shaping_of(dataset: Dataset) -> dict[str, int]:
    """The keys of ``cfg.env`` that make an env emit what the dataset holds."""
    return {"frame_stack": dataset.frames} if dataset.frames > 1 else {}


def env_spaces_of(dataset: Dataset) -> EnvSpaces:
    """The ``EnvSpaces`` of a dataset whose spaces are known."""
    assert dataset.observation_space is not None and dataset.action_space is not None
    is_masked = dataset.action_mask is not None
    return EnvSpaces(dataset.observation_space, dataset.action_space, dataset.frames, is_masked, dataset.column_names)


def fitted_to(dataset: Dataset, factory: EnvFactory, *, clip_actions: bool = False) -> Dataset:
    """Check a dataset against an env, and give it that env's spaces, id and time limit."""
    if dataset.column_names:
        dataset.column_names.check_order_is_stated()
    env_spaces = factory.env_spaces
    dataset = replace(dataset, env_id=factory.plain_id, frames=env_spaces.frames)
    spaces = env_spaces.observation_space, env_spaces.action_space
    return fitted(dataset, *spaces, factory.episode_cap, clip_actions=clip_actions)


def read_source(source: Any) -> Dataset:
    """The data with what the user has stated about it, and with whatever that leaves open."""
    if not isinstance(source, Reading):
        dataset = _read(source)
        check_columns({column: dataset[column] for column in COLUMNS})
        return dataset
    dataset = read_source(source.source)
    if source.action_units == "policy" and dataset.action_space is not None:
        raise UsageError(f"The dataset states that its actions are in {dataset.action_space}. Leave action_units out.")
    ignored = [source.ignore] if isinstance(source.ignore, str) else source.ignore
    dataset = replace(dataset, doubts={name: doubt for name, doubt in dataset.doubts.items() if name not in ignored})
    limit = source.time_limit
    if limit not in (None, math.inf) and not {LIMITS_IN_DONE, LIMITS_UNMARKED} & set(dataset.ambiguities):
        raise UsageError(
            "time_limit would change nothing, since this data itself says where episodes are cut. "
            "If it does not, mark those rows as 'truncated', and not as 'terminated'."
        )
    dataset = fitted(dataset, None, None, limit if limit in (None, math.inf) else whole("time_limit", limit))
    return with_units(dataset, source.action_units) if source.action_units else dataset


def _read(source: Any) -> Dataset:
    if isinstance(source, Dataset):
        return source
    if isinstance(source, Table):
        return from_table(source)
    if isinstance(source, Mapping):
        return from_arrays(source)
    if hasattr(source, "iterate_episodes"):
        return Dataset(**vars(from_minari(source)))
    if hasattr(source, "to_dataset"):
        return source.to_dataset()
    if not isinstance(source, str | os.PathLike):
        raise UsageTypeError(f"A dataset is a path, a dict of arrays or a Dataset, not {type(source).__name__}.")
    path = user_path(source)
    if folder := minari_folder(path):
        return Dataset(**vars(read_minari(folder)))
    file = path if path.is_file() and path.suffix.lower() != ".pkl" else dataset_file(path)
    if not file.is_file():
        raise FileNotFoundError(f"There is no dataset at {file}. Write one with collect_data.")
    return _read_npz(file) if file.suffix.lower() == ".npz" else _read_hdf5(file)


def _read_npz(file: Path) -> Dataset:
    try:
        with np.load(file, allow_pickle=False) as stored:
            arrays = {name: stored[name] if name in _KNOWN else None for name in stored}
            for name in filter(LIKE_AN_END.search, arrays.keys() - _KNOWN):
                with contextlib.suppress(ValueError):  # it holds objects
                    arrays[name] = stored[name]
    except Exception as error:
        raise UsageError(f"{file} is not a whole .npz file of plain arrays ({error}).") from error
    return from_arrays(arrays)


def _read_d3rlpy(stored: Any) -> Dataset:
    """A dumped buffer has ``<column>_<episode>`` or, for a tuple of observations, ``<column>_<episode>_<part>``."""
    episodes = range(int(stored["num_episodes"][()]))

    def joined(column: str, part: str = "") -> np.ndarray:
        return np.concatenate([stored[f"{column}_{episode}{part}"][()] for episode in episodes])

    parts = sum(name.startswith("observations_0_") for name in stored)
    arrays: Any = {name: joined(name) for name in ("actions", "rewards")}
    arrays["obs"] = tuple(joined("observations", f"_{part}") for part in range(parts)) or joined("observations")
    lengths = [len(stored[f"rewards_{episode}"]) for episode in episodes]
    is_last = np.isin(np.arange(1, sum(lengths) + 1), np.cumsum(lengths))
    terminated = is_last & np.repeat([bool(stored[f"terminated_{episode}"][()]) for episode in episodes], lengths)
    return from_arrays(arrays | {"terminated": terminated, "truncated": is_last & ~terminated})


def _read_hdf5(file: Path) -> Dataset:
    import h5py

    def read_all(node: Any) -> Any:
        return {key: read_all(part) for key, part in node.items()} if isinstance(node, h5py.Group) else node[()]

    try:
        stored = h5py.File(file, "r")
    except OSError as error:
        raise UsageError(f"{file} is not a whole HDF5 file ({error}).") from error
    with stored:
        try:
            if stored.attrs.get("format") == FORMAT:
                return read_dataset(stored)
            if {"columns", "num_episodes"} <= stored.keys():
                return _read_d3rlpy(stored)
            arrays: Any = {name: read_all(stored[name]) if name in _KNOWN else None for name in stored}
            flat = {name: node for name, node in stored.items() if getattr(node, "ndim", 0) and node.size == len(node)}
            arrays |= {name: flat[name][()] for name in flat.keys() - _KNOWN if LIKE_AN_END.search(name)}
            is_gzipped = all(getattr(node, "compression", None) == "gzip" for node in stored.values())
        except (KeyError, OSError) as error:
            raise UsageError(f"{file} is damaged ({error}).") from error
    dataset = from_arrays(arrays)
    has_di_engines_layout = (
        arrays.keys() == {"obs", "action", "reward", "next_obs", "done"}
        and np.ndim(arrays["reward"]) == 2
        and getattr(dataset.action, "dtype", None) == np.float32
    )
    # DI-engine itself writes float32 rewards. Without those, actions beyond [-1, 1] are no policy's outputs.
    if not has_di_engines_layout or (arrays["reward"].dtype != np.float32 and np.abs(dataset.action).max() > 1):
        return dataset
    # Its own writer is known by the name and the compression. Other programs copy the layout, with any units.
    units = POLICY_UNITS if file.name.endswith("_demos.hdf5") and is_gzipped else UNKNOWN_UNITS
    return replace(dataset, ambiguities=(*dataset.ambiguities, units))
