"""The Trainer's config, from a file, a dict or an object with attributes."""

import os
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from easydict import EasyDict

from ding_like.config.text_files import read_text_file, refuse_outside_places
from ding_like.config.trainer import STAGES, TrainerConfig
from ding_like.config.tree import ConfigError, Tree, flatten, merge, plain, undotted
from ding_like.utils.files import user_path

_LARGEST_FILE = 100_000  # bytes
_PLACES = ("train.model_dir", *(f"train.{name}_ckpt_dir" for name in STAGES.values()))


def load_config(source: Any = None, overrides: Mapping[str, Any] | None = None, app_config: Any = None) -> Any:
    """Load a Trainer's config: an object with ``model_config``, validated and with defaults, and ``app_config``.

    Args:
        source: The path of a JSON5 file, or a dict.
        overrides: Dotted keys, such as ``{'train.seed': 2}``.
        app_config: An object or a dict, which may have ``reward_fn`` and ``done_fn``.
    """
    config = TrainerConfig.parse(_tree(source, _tree(overrides)))
    stated = config.model_dump(exclude_unset=True)
    tree = config.model_dump()
    for name in STAGES.values():  # a stage's default steps would override total_train_steps
        tree["train"][name] = stated.get("train", {}).get(name, {})
    return SimpleNamespace(model_config=EasyDict(tree), app_config=app_config)


def read_config(config: Any) -> tuple[TrainerConfig, Any]:
    """Split a config into its ``model_config`` and ``app_config``. Without the former, it is itself one."""
    model_config = member(config, "model_config")
    if model_config is None:
        return TrainerConfig.parse(_tree(config)), None
    return TrainerConfig.parse(_tree(model_config)), member(config, "app_config")


def member(holder: Any, name: str) -> Any:
    """The key or attribute ``name`` of ``holder``, or None."""
    return holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)


def _tree(source: Any, overrides: Tree | None = None) -> Tree:
    path = user_path(source) if isinstance(source, str | os.PathLike) else None
    tree = _read(path) if path else _as_dicts(source or {})
    if not isinstance(tree, dict):
        raise ConfigError(f"A Trainer's config is a dict or a JSON5 object, not {type(tree).__name__}.")
    tree = undotted(plain(tree))
    if path:
        stated = flatten(overrides or {})
        places = {key: value for key, value in flatten(tree).items() if key in _PLACES and key not in stated}
        refuse_outside_places(path, places, "Give that key in load_config's overrides.")
    return merge(tree, overrides or {})


def _as_dicts(value: Any, levels: int = 4) -> Any:
    """Turn objects with attributes into dicts, down to ``levels`` deep."""
    if not isinstance(value, Mapping | os.PathLike) and hasattr(value, "__dict__") and not callable(value):
        value = vars(value)
    return {key: _as_dicts(value[key], levels - 1) for key in value} if levels and isinstance(value, Mapping) else value


def _read(path: Path) -> Any:
    import json5

    return read_text_file(path, "JSON5", lambda text: json5.loads(text, allow_duplicate_keys=False), _LARGEST_FILE)
