"""``--env-wrapper``: a wrapper that is named on the command line, with literal arguments."""

import ast
import difflib
import inspect
from collections.abc import Callable
from typing import Any

from ding_like.cli.loading import import_module_or_file
from ding_like.utils.errors import UsageError


class NamedWrapper:
    """A function from env to env, made from the text of an ``--env-wrapper`` option."""

    def __init__(self, command_line: str, wrapper: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> None:
        self.command_line = command_line
        self.wrapper = wrapper
        self.args = args
        self.kwargs = kwargs

    def __call__(self, env: Any) -> Any:
        import gymnasium as gym

        wrapped = self.wrapper(env, *self.args, **self.kwargs)
        if not isinstance(wrapped, gym.Env):
            raise UsageError(f"--env-wrapper {self.command_line} must give an env, not {type(wrapped).__name__}.")
        return wrapped


def named_wrapper(text: str, env_module: str | None) -> NamedWrapper:
    """``text`` is ``Name``, ``module:Name`` or either with arguments: ``ClipReward(-1, max_reward=1)``."""
    path, bracket, rest = text.strip().partition("(")
    wrapper = _find(path.strip(), env_module)
    try:
        call: Any = ast.parse(f"wrapper({rest if bracket else ')'}", mode="eval").body
        if not isinstance(call.func, ast.Name):
            raise SyntaxError
        args = tuple(map(ast.literal_eval, call.args))
        kwargs = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, SyntaxError, TypeError, AttributeError):
        raise UsageError(f"--env-wrapper {text}: arguments must be literals, as in 'ClipReward(-1, 1)'.") from None
    try:
        inspect.signature(wrapper).bind(None, *args, **kwargs)
    except TypeError as error:
        raise UsageError(f"--env-wrapper {text}: {error}. Give arguments as in 'ClipReward(-1, 1)'.") from None
    return NamedWrapper(text, wrapper, args, kwargs)


def _find(path: str, env_module: str | None) -> Callable[..., Any]:
    import gymnasium as gym

    module, _, name = path.rpartition(":")
    if module:
        places = [import_module_or_file(module)]
    else:
        places = [*([import_module_or_file(env_module)] if env_module else []), gym.wrappers]
    for place in places:
        if callable(wrapper := getattr(place, name, None)):
            return wrapper
    near = difflib.get_close_matches(name, [known for place in places for known in dir(place)], n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    raise UsageError(f"Unknown wrapper {path!r}. {hint}Name one of Gymnasium's or of --env-module, or module:Name.")
