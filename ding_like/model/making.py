"""A model from what a user gives for one, as ``model=`` or as a policy's ``model_class``."""

import inspect
from collections.abc import Mapping
from typing import Any

from easydict import EasyDict
from torch import nn

from ding_like.utils.errors import UsageTypeError


def call_maker(maker: Any, cfg: Mapping[str, Any], *, by_keyword: bool = False) -> nn.Module:
    """Call a class or function with what it asks for: nothing, the model's ``cfg`` as one argument, or keys of that.

    With ``by_keyword``, it gets every key that it can take, also where it has defaults for them.
    """
    parameters = inspect.signature(maker).parameters.values()
    named = {each.name: each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    needed = [name for name, each in named.items() if each.default is each.empty]
    if (needed and all(name in cfg for name in needed)) or (by_keyword and not needed):
        takes_all = any(each.kind is each.VAR_KEYWORD for each in parameters)
        model = maker(**{key: value for key, value in cfg.items() if takes_all or key in named})
    elif len(needed) > 1:
        raise UsageTypeError(
            "A model's class or function takes no argument, cfg.policy.model, or keys of that, such as obs_shape and "
            f"action_shape. This one needs {', '.join(needed)}."
        )
    else:
        model = maker(EasyDict(cfg)) if needed else maker()
    if not isinstance(model, nn.Module):
        raise UsageTypeError(f"A model's function must return a torch.nn.Module, not {type(model).__name__}.")
    return model
