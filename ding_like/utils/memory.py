"""How much memory this machine has, and the refusal of what cannot fit in it."""

from pathlib import Path

from ding_like.utils.errors import UsageError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ALWAYS_FITS = 2**26  # bytes


def machine_memory() -> int:
    """The bytes that the machine or its container has in all."""
    import psutil

    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])


def check_fits(what: str, needed: int, fix: str = "", memory: int | None = None) -> None:
    """Refuse ``what`` if the bytes that it needs exceed ``memory``, by default the machine's."""
    if memory is None and needed < _ALWAYS_FITS:
        return
    memory = memory or machine_memory()
    if needed > memory:
        shown = f"{needed / 1e9:,.1f}" if needed < 1e21 else "over a trillion"
        raise UsageError(
            f"{what} would need {shown} GB of memory, but there are {memory / 1e9:,.1f} GB. {fix}".rstrip()
        )
