"""The options that several subcommands share."""

import ast
import csv
import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import click

_EXAMPLES = {
    "changes": "policy.nstep=3",
    "env_args": "g=9.81",
    "columns": "obs=level,flow",
    "read_options": "skiprows=2",
}


class Whole(click.ParamType):
    """A command-line integer, which may be written as a float."""

    name = "integer"

    def __init__(self, least: int = 1) -> None:
        self.least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        """Also takes ``1e6`` and ``100_000``."""
        number = _parse_value(str(value))
        if type(number) not in (int, float) or not (number >= self.least and number % 1 == 0):
            self.fail(f"give a whole number, {self.least} or more, not {value!r}.", param, ctx)
        return int(number)


def _parse_value(text: str) -> Any:
    """Parse ``text`` as JSON or a Python literal. If it is neither, return it unchanged."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return parse(text)  # type: ignore[operator]
    return text


def _parse_assignments(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any]:
    example = _EXAMPLES[param.name or ""]
    values = {}
    for assignment in given:
        key, _, text = (part.strip() for part in assignment.partition("="))
        if not (key and text):
            raise click.BadParameter(f"give KEY=VALUE, such as {example}, not {assignment!r}.", ctx, param)
        values[key] = text if param.name == "columns" else _parse_value(text)
    return values


def _parse_columns(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> dict[str, Any] | None:
    """A list has commas, as a line of CSV has. ``words.valve=shut,open`` gives a column's words."""
    columns: dict[str, Any] = {}
    for assignment in given:
        ((key, text),) = _parse_assignments(ctx, param, (assignment,)).items()
        role, _, name = key.partition(".")
        holder, key = (columns.setdefault(role, {}), name) if role == "words" else (columns, key)
        holder.setdefault(key, []).extend(name.strip() for name in next(csv.reader([text], skipinitialspace=True)))
    return columns or None


def together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Combine several click options into one decorator."""

    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def stated(options: dict[str, Any]) -> dict[str, Any]:
    """Only the options that the user gave, so that the library's defaults apply to the rest."""
    return {name: value for name, value in options.items() if value is not None and value is not False}


changes = click.option(
    "--set",
    "changes",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_parse_assignments,
    help="Change a setting, such as policy.learn.batch_size=256. May be repeated.",
)
env_changes = together(
    click.option(
        "--env-arg",
        "env_args",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_assignments,
        help="An argument for gym.make, such as g=9.81. May be repeated.",
    ),
    click.option(
        "--env-wrapper",
        "env_wrappers",
        multiple=True,
        metavar="WRAPPER",
        help="A wrapper of Gymnasium or --env-module, such as 'ClipReward(-1, 1)'. May be repeated.",
    ),
)
settings = together(click.option("--config", metavar="FILE", help="Settings in YAML or JSON."), changes, env_changes)
table = together(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="ROLE=NAMES",
        callback=_parse_columns,
        help="A table's columns for obs, action, reward, episode, terminated, truncated or time, as in obs=level,flow.",
    ),
    click.option(
        "--read-option",
        "read_options",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_assignments,
        help="For reading the data, such as decimal=, or missing=drop or action_units=policy or ignore=COLUMN. "
        "May be repeated.",
    ),
)
env_module = click.option("--env-module", metavar="MODULE", help="The .py file or module with an env of your own.")
agent_module = click.option(
    "--agent-module", metavar="MODULE", help="The .py file or module with an algorithm of your own."
)
max_seconds = click.option(
    "--max-seconds", type=click.FloatRange(0, min_open=True), metavar="SECONDS", help="Also stop a run after this time."
)
run = together(
    click.argument("run"),
    env_module,
    agent_module,
    click.option("--env", metavar="ENV", help="The env, if the run does not name it or is to use another."),
    env_changes,
)
