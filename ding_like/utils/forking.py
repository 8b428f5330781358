"""Forks of this process that keep the program's variables, and share nothing with it that two cannot use at once."""

import atexit
import contextlib
import ctypes
import gc
import logging
import multiprocessing
import os
import signal
import stat
import sys

from ding_like.utils.cores import ONE_CORE
from ding_like.utils.log import ProgressBar, log_only_to

_OMP_PAUSE_HARD = 2
_inherited: list[object] = []  # kept alive in a fork, where their finalisers would act for the parent


def can_fork() -> bool:
    """Whether a fork is safe. A program says that it is not by ``multiprocessing.set_start_method("spawn")``."""
    import torch

    if sys.platform != "linux" or not hasattr(os, "fork") or multiprocessing.get_start_method(True) == "spawn":
        return False
    # Where there is a GPU, any backward pass starts threads for it, and torch then refuses one in a fork.
    has_cuda = torch.cuda.is_initialized() or torch.cuda.device_count() > 0
    return not has_cuda and not ("ray" in sys.modules and sys.modules["ray"].is_initialized())


def fork(output: int) -> int:
    """``os.fork`` for a child that has one core, prints to the descriptor ``output``, and ends by ``os._exit``."""
    with contextlib.suppress(AttributeError):  # a child would wait for ever for OpenMP's threads, which restart here
        ctypes.CDLL(None).omp_pause_resource_all(_OMP_PAUSE_HARD)
    if pid := os.fork():
        return pid
    try:
        _leave_parent(output)
    except BaseException:
        os._exit(1)
    return 0


def _leave_parent(output: int) -> None:
    import torch

    os.setsid()  # the terminal's Ctrl-C is for the parent
    signal.set_wakeup_fd(-1)  # of a notebook's event loop
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # the parent's garbage is not ours to finalise, and visiting its objects would copy their memory
    atexit._clear()  # noqa: SLF001
    os.environ.update(ONE_CORE)
    torch.set_num_threads(1)
    if wandb := sys.modules.get("wandb"):  # a run that the program has open stays its own
        _inherited.append(vars(wandb).get("run"))
        vars(wandb)["run"] = None

    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(output, 1)
    os.dup2(output, 2)
    # The old streams may be a notebook's, or hold text that the parent has yet to write.
    streams = [sys.stdout, sys.stderr]
    _inherited.extend(streams)
    sys.stdout = sys.stderr = open(2, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    for handler in logging.root.handlers:
        if isinstance(handler, logging.StreamHandler) and vars(handler).get("stream") in streams:
            handler.stream = sys.stderr
    ProgressBar.hide_all()
    log_only_to(sys.stderr)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2:
            with contextlib.suppress(OSError):  # such as the listing's own
                _unshare(descriptor)


def _unshare(descriptor: int) -> None:
    """Give a file that is read a position of its own, and make a connection fail rather than mix two conversations."""
    import fcntl

    mode = os.fstat(descriptor).st_mode
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        own = os.open(os.devnull, os.O_PATH)  # which can be neither read nor written
    elif stat.S_ISREG(mode) and not flags & os.O_WRONLY:
        own = os.open(f"/proc/self/fd/{descriptor}", flags)
        os.lseek(own, os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
    else:
        return
    os.dup2(own, descriptor, inheritable=False)
    os.close(own)
