"""What every verb shares: its result goes to stdout, and a mistake gets a short message."""

import functools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import click

from ding_like.cli.loading import register_agents_of
from ding_like.utils.errors import classify_error

FAILURE, MISTAKE = 1, 2  # exit statuses
# The library's messages name Python's arguments.
_FLAGS = {
    r"\bagent=|^Unknown algorithm": "--agent-module imports an algorithm of your own",
    r"\benv(_id)?=": "--env-module imports an env of your own, and --env names it",
    r"(?<!train\()\b(dataset|demonstrations)=\.\.\.": "give the data to `resume` with --dataset",
}


@dataclass(frozen=True)
class Outcome:
    """What a verb prints, and its exit status."""

    facts: Any  # for --json
    text: str | None = None  # by default, a line for each of the facts
    status: int = 0


def verb(work: Callable[..., Outcome]) -> Callable[..., None]:
    @click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
    @functools.wraps(work)
    def run(as_json: bool, agent_module: str | None = None, **options: Any) -> None:
        with _reported(), _stdout_kept_clean():
            if agent_module:
                register_agents_of(agent_module)
            outcome = work(**options)
        click.echo(json.dumps(outcome.facts, default=str) if as_json else outcome.text or _lines(outcome.facts))
        if outcome.status:
            sys.exit(outcome.status)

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
        if (cause := classify_error(error)) == "bug":
            raise
        hints = (
            f"\nOn the command line, {hint}." for pattern, hint in _FLAGS.items() if re.search(pattern, str(error))
        )
        click.echo(f"Error: {error}{''.join(hints)}", err=True)
        sys.exit(MISTAKE if cause == "mistake" else FAILURE)
