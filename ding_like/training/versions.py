"""The versions of the software that a run depends on."""

import contextlib
import platform
import sys
from collections.abc import Iterable
from importlib import metadata

from ding_like.version import __version__

_ALWAYS = ("torch", "gymnasium", "numpy")
_SIMULATORS = ("mujoco", "Box2D", "ale_py")  # behind Gymnasium's own envs


def versions(env_modules: Iterable[str]) -> dict[str, str]:
    """By package. That of an env is left out if it has no version, like a script."""
    found = {"python": platform.python_version(), "ding_like": __version__}
    for name in (*_ALWAYS, *_SIMULATORS, *(module.partition(".")[0] for module in env_modules)):
        module = sys.modules.get(name)
        if version := getattr(module, "__version__", None):
            found.setdefault(name, str(version))
        elif hasattr(module, "__path__") and name not in found:
            with contextlib.suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(name)
    return found
