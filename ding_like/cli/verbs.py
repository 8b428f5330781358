"""What every verb shares: its result goes to stdout, and a mistake gets a short message."""

import functools
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import Any

import click

PACKAGE = Path(__file__).parents[1]

_WRONG_PATH = (FileNotFoundError, FileExistsError, IsADirectoryError, NotADirectoryError, PermissionError)
# The library's messages name Python's arguments.
_FLAGS = {
    r"\benv(_id)?=": "--env-module imports an env of your own, and --env names it",
    r"(?<!train\()\b(dataset|demonstrations)=\.\.\.": "give the data to `resume` with --dataset",
}


@dataclass(frozen=True)
class Outcome:
    facts: Any  # for --json
    text: str | None = None  # by default, a line for each of the facts
    failed: bool = False


def verb(work: Callable[..., Outcome]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @functools.wraps(work)
    def run(as_json: bool, **options: Any) -> None:
        with _reported(), _stdout_kept_clean():
            outcome = work(**options)
        click.echo(json.dumps(outcome.facts, default=str) if as_json else outcome.text or _lines(outcome.facts))
        if outcome.failed:
            sys.exit(1)

    return run


def _lines(facts: dict[str, Any]) -> str:
    shown = {key: f"{value:.6g}" if isinstance(value, float) else value for key, value in facts.items()}
    return "\n".join(f"{key}: {value}" for key, value in shown.items() if value is not None)


@contextmanager
def _stdout_kept_clean() -> Iterator[None]:
    """What an env prints goes to stderr, also from a worker."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(130)
    except click.ClickException:
        raise
    except Exception as error:
        if (status := _status(error)) is None:
            raise
        hints = (
            f"\nOn the command line, {hint}." for pattern, hint in _FLAGS.items() if re.search(pattern, str(error))
        )
        click.echo(f"Error: {error}{''.join(hints)}", err=True)
        sys.exit(status)


def _is_in_an_env(frame: FrameType) -> bool:
    """In a method of one that is neither ours nor Gymnasium's."""
    import gymnasium as gym

    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return isinstance(frame.f_locals.get("self"), gym.Env) and package not in ("ding_like", "gymnasium")


def _status(error: Exception) -> int | None:
    """2 for a mistake and 1 for a run that has failed. A bug, ours or an env's, has none and keeps its traceback."""
    from gymnasium.error import Error

    if any(_is_in_an_env(frame) for frame, _ in traceback.walk_tb(error.__traceback__)):
        return None
    source = traceback.extract_tb(error.__traceback__)[-1]
    if isinstance(error, (ImportError, Error, *_WRONG_PATH)):
        return 2
    if Path(source.filename).is_relative_to(PACKAGE) and (source.line or "").startswith("raise "):
        return 2 if isinstance(error, ValueError | TypeError) else 1
    return 1 if isinstance(error, OSError) else None
