"""Files of tensors and plain data."""

import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch

from ding_like.utils.errors import UsageError
from ding_like.utils.files import atomic, not_saved


def write_tensors(path: Path, content: Any, *, durable: bool = True) -> None:
    try:
        with atomic(path, durable=durable) as scratch, scratch.open("wb") as file:
            torch.save(content, file)
    except (OSError, RuntimeError) as error:
        cause = error if isinstance(error, OSError) else error.__context__  # torch hides it behind an error of its own
        if not isinstance(cause, OSError) or cause.errno is None:
            raise
        raise not_saved(path, cause) from None


def read_tensors(path: Path) -> Any:
    if not path.is_file():
        raise FileNotFoundError(f"There is no checkpoint file at {path}.")
    with path.open("rb") as file:  # once, as a run that is going on may replace the file
        if not zipfile.is_zipfile(file):
            raise UsageError(f"{path} is not a checkpoint: it is cut short, or another kind of file.")
        file.seek(0)
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise UsageError(f"{path} holds more than tensors and plain data. Loading it could run code.") from error
        except Exception as error:
            raise UsageError(f"{path} is not a checkpoint, or is damaged ({error}).") from error
