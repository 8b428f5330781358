"""Settings in files that people type."""

import json
import reprlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_like.config.tree import ConfigError, Tree
from ding_like.utils.errors import UsageError

_LARGEST_SETTINGS = 1_000_000  # bytes, and also values once YAML's aliases are spelt out


def read_settings(path: Path) -> Tree:
    """YAML, or else Hjson, of which JSON is a part."""
    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    tree = read_text_file(path, *(("YAML", parse_yaml) if is_yaml else ("JSON or Hjson", _hjson)), _LARGEST_SETTINGS)
    if not isinstance(tree, dict):
        raise ConfigError(f"{path}: expected keys and their values, but found {reprlib.repr(tree)}.")
    pending: list[Any] = [tree]
    for value in pending:
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if len(pending) > _LARGEST_SETTINGS:
            raise ConfigError(f"{path} has more than {_LARGEST_SETTINGS:,} values, or holds itself.")
    return tree


def read_text_file(path: Path, kind: str, parse: Callable[[str], Any], largest: int) -> Any:
    """``kind`` names the language, and ``largest`` is in bytes."""
    with path.open("rb") as file:
        content = file.read(largest + 1)
    if len(content) > largest:
        raise ConfigError(f"{path} is larger than such a file may be ({largest:,} bytes).")
    try:
        return parse(content.decode(json.detect_encoding(content)))
    except UnicodeError as error:
        raise ConfigError(f"{path} is not Unicode text ({error}). Save it as UTF-8.") from None
    except Exception as error:  # each parser has errors of its own
        raise ConfigError(f"{path} is not valid {kind}: {str(error).replace('<string>:', 'line ')}") from None


def _hjson(text: str) -> Any:
    import hjson

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
            raise UsageError(f"the key {repeated[0]!r} is given twice")
        return dict(pairs)

    return hjson.loads(text, object_pairs_hook=once_each)


def parse_yaml(text: str) -> Any:
    from ruamel.yaml import YAML  # YAML 1.2, in which 1e-3 is a number

    return YAML(typ="safe", pure=True).load(text)
