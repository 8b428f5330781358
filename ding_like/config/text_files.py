"""Settings in files that people type."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ding_like.config.tree import ConfigError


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
