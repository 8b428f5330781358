"""Builds C++ source into a loaded shared library, with the system's compiler and a cache on disk."""

import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
from pathlib import Path

from platformdirs import user_cache_path

from ding_like.compiler.tracing import CannotCompile
from ding_like.utils.files import atomic

# Not -ffast-math: NaN and infinity must behave as they do in torch.
_FLAGS = ["-std=c++17", "-O3", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast", "-fopenmp-simd"]
_NATIVE = ["-mcpu=native"] if platform.machine().lower() in ("arm64", "aarch64") else ["-march=native"]


def _run(command: list[str], source: str) -> bytes:
    compiler = command[0]
    try:
        # In a session of its own, or Ctrl-C would pass for a failure to compile.
        done = subprocess.run(command, input=source.encode(), capture_output=True, start_new_session=True)
    except OSError as error:
        raise CannotCompile(f"there is no C++ compiler {compiler!r} (install g++ or clang++, or set CXX)") from error
    if done.returncode:
        raise CannotCompile(f"{compiler} failed: {done.stderr.decode(errors='replace')[:2000]}")
    return done.stdout


@functools.cache
def _target(*command: str) -> bytes:
    """The compiler's version and the CPU's features. They key the cache, since machines may share a home folder."""
    return b"".join(sorted(_run([*command, "-dM", "-E"], "").splitlines())) + repr(command).encode()


def cache_folder() -> Path:
    return Path(os.environ.get("DING_LIKE_CACHE") or user_cache_path("ding_like")).expanduser().resolve()


def build(source: str) -> ctypes.CDLL:
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, *_NATIVE, "-x", "c++", "-"]
    digest = hashlib.sha256(_target(*command) + source.encode()).hexdigest()
    path = cache_folder() / f"{digest[:32]}.so"
    try:
        if not path.is_file():
            with atomic(path) as scratch:
                _run([*command, "-shared", "-fPIC", "-o", str(scratch)], source)
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise CannotCompile(f"the cache in {path.parent} cannot be used ({error}; DING_LIKE_CACHE moves it)") from error
