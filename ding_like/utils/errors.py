"""The library's exceptions, and how the command line tells a user's mistake from a failed run and from a bug.

Each is also the built-in exception that a caller would expect, so ``except ValueError`` catches a ``UsageError``.
"""

import traceback
from pathlib import Path
from typing import Literal


class UsageError(ValueError):
    """A wrong argument, cfg, env, model or file. The message names the cause and the fix."""


class DamagedFile(UsageError):
    """A stored file that is not as it was written: cut short, with changed bytes, or with NaN weights."""


class UsageTypeError(TypeError):
    """An argument of the wrong type."""


class RunError(RuntimeError):
    """A failure at run time that is not the caller's mistake, such as a locked folder or a dead worker."""


class CannotCompile(RunError):
    """Raised when a function cannot be compiled and has to run eagerly. The message says why."""


class NonFiniteError(FloatingPointError):
    """A NaN or an infinity, in what an env gave or in what training computed."""


_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)


def classify_error(error: Exception) -> Literal["mistake", "failure", "bug"]:
    """A mistake and a failure are explained by their message. A bug, ours or the user's, needs its traceback."""
    from gymnasium.error import Error as GymnasiumError

    if _passes_a_users_env(error):
        return "bug"
    if isinstance(error, (UsageError, UsageTypeError, ImportError, GymnasiumError, *_WRONG_PATH)):
        return "mistake"
    return "failure" if isinstance(error, RunError | NonFiniteError | OSError) else "bug"


def _passes_a_users_env(error: Exception) -> bool:
    """Whether the traceback has a ``reset`` or a ``step`` that is neither ours nor Gymnasium's."""
    frames = (frame for frame in traceback.extract_tb(error.__traceback__) if frame.name in ("reset", "step"))
    return any(not {"ding_like", "gymnasium"} & set(Path(frame.filename).parts[-5:-1]) for frame in frames)
