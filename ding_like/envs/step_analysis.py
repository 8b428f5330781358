"""Reads a wrapper's ``step`` to see whether it hands on the reward and the episode's end untouched.

Trial steps could not show that, since a bonus may be paid only at a goal that they never reach.
"""

import ast
import functools
import inspect
import textwrap
from collections import Counter
from collections.abc import Callable
from typing import Any

from ding_like.envs.base_env import RAW_RETURN

_SCORED = slice(1, 4)  # of what `step` returns: reward, terminated and truncated
_INNER_STEPS = ("self.env.step", "super().step")
_MAY_REPEAT = (ast.For, ast.While, ast.Lambda, ast.FunctionDef, ast.GeneratorExp, ast.ListComp, ast.DictComp)


@functools.cache
def passes_rewards_on(step: Callable[..., Any]) -> bool:
    """Whether ``step`` takes one inner step, and returns its reward and ends. False if that is not plain to see."""
    try:
        source = textwrap.dedent(inspect.getsource(step))
        function = ast.parse(source).body[0]
    except (OSError, TypeError, SyntaxError):
        return False
    if not isinstance(function, ast.FunctionDef) or function.decorator_list or RAW_RETURN in source:
        return False
    nodes = [node for statement in function.body for node in ast.walk(statement)]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(".step")]
    if len(calls) != 1 or ast.unparse(calls[0].func) not in _INNER_STEPS:
        return False
    if any(calls[0] in ast.walk(node) for node in nodes if isinstance(node, _MAY_REPEAT)):
        return False
    results, scored = _names_of(calls[0], nodes)

    def is_untouched(value: ast.expr | None) -> bool:
        if value is calls[0] or (isinstance(value, ast.Name) and value.id in results):
            return True
        return bool(scored) and _scored_names(value) == scored

    returns = [node for node in nodes if isinstance(node, ast.Return)]
    return bool(returns) and all(is_untouched(node.value) for node in returns)


def _names_of(call: ast.Call, nodes: list[ast.AST]) -> tuple[set[str], list[str]]:
    """The variables that only ever hold the call's whole result, and those that only hold its reward and ends."""
    bindings = Counter(node.id for node in nodes if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load))
    results: set[str] = set()
    scored: list[str] = []
    for node in nodes:
        if isinstance(node, ast.Assign) and (node.value is call or ast.unparse(node.value) in results):
            target = node.targets[0]
            names = _scored_names(target)
            if isinstance(target, ast.Name) and bindings[target.id] == 1:
                results.add(target.id)
            elif names and all(bindings[name] == 1 for name in names):
                scored = names
    return results, scored


def _scored_names(node: ast.expr | None) -> list[str]:
    """The variables in the places of the reward and the ends, if ``node`` is a tuple of five with variables there."""
    if not isinstance(node, ast.Tuple) or len(node.elts) != 5:
        return []
    names = []
    for part, cast in zip(node.elts[_SCORED], ("float", "bool", "bool"), strict=True):
        if isinstance(part, ast.Call) and ast.unparse(part.func) == cast and len(part.args) == 1:
            part = part.args[0]
        if not isinstance(part, ast.Name):
            return []
        names.append(part.id)
    return names
