"""Tells a user's mistake from a run that has failed, and both from a bug."""

import traceback
from pathlib import Path
from types import FrameType
from typing import Literal

PACKAGE = Path(__file__).parent

_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def blame(error: Exception) -> Literal["mistake", "failure", "bug"]:
    """A bug is ours or an env's, and only its traceback explains it."""
    from gymnasium.error import Error

    if any(_is_in_an_env(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        return "bug"
    source = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, (ImportError, Error, *_WRONG_PATH)):
        return "mistake"
    if Path(source.filename).is_relative_to(PACKAGE) and (source.line or "").startswith("raise "):
        return "mistake" if isinstance(error, ValueError | TypeError) else "failure"
    return "failure" if isinstance(error, OSError) else "bug"


def _is_in_an_env(frame: FrameType) -> bool:
    """In a method of one that is neither ours nor Gymnasium's."""
    import gymnasium as gym

    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return isinstance(frame.f_locals.get("self"), gym.Env) and package not in ("ding_like", "gymnasium")
