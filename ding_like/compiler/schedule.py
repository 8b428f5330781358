"""Scheduling passes: dead code elimination, loop fusion, and memory reuse that keeps temporaries in the CPU cache."""

from collections import defaultdict
from collections.abc import Mapping

from ding_like.compiler.steps import Fallback, Loop, Step

FusionGroup = list[Step]  # loops that are fused into one kernel, or any single step


def drop_dead_steps(steps: list[Step], temporary: set[int]) -> list[Step]:
    """Drop the steps that write only temporary buffers which nothing reads afterwards."""
    kept = []
    unread = set(temporary)
    for step in reversed(steps):
        if isinstance(step, Fallback) or any(view.buffer not in unread for view in step.writes):
            kept.append(step)
            unread.difference_update(view.buffer for view in step.reads)
    return kept[::-1]


def fuse_loops(steps: list[Step]) -> list[FusionGroup]:
    """Fuse each loop into the latest group that it depends on, if that is safe. Other steps start a new group."""
    groups: list[FusionGroup] = []
    last_write: dict[int, int] = {}
    last_use: dict[int, int] = {}
    for step in steps:
        waits = [last_write.get(view.buffer, -1) for view in step.reads]
        position = max(waits + [last_use.get(view.buffer, -1) for view in step.writes], default=-1)
        if position < 0 or not all(_can_fuse(step, other) for other in groups[position]):
            position = len(groups)
            groups.append([])
        groups[position].append(step)
        for view in step.reads + step.writes:
            last_use[view.buffer] = max(last_use.get(view.buffer, -1), position)
        last_write.update({view.buffer: position for view in step.writes})
    return groups


def _can_fuse(first: Step, second: Step) -> bool:
    """Whether running both steps in one loop gives the same result as running one loop after the other."""
    if not (isinstance(first, Loop) and isinstance(second, Loop)) or first.statement or second.statement:
        return False
    return first.out.shape == second.out.shape and all(
        view == writer.out and not writer.reduce and not (other.reduce and view is other.out)
        for writer, other in ((first, second), (second, first))
        for view in (*other.inputs, other.out)
        if view.buffer == writer.out.buffer and not view.is_apart_from(writer.out)
    )


def users(groups: list[FusionGroup]) -> dict[int, list[int]]:
    """For each buffer, the positions of the groups that read or write it, in order."""
    found = defaultdict(list)
    for position, group in enumerate(groups):
        for buffer in dict.fromkeys(view.buffer for step in group for view in step.reads + step.writes):
            found[buffer].append(position)
    return found


def in_registers(groups: list[FusionGroup], temporary: set[int]) -> set[int]:
    """The temporary buffers that live within one pass of one fused loop, and so need no memory."""
    alone = {buffer for buffer, positions in users(groups).items() if len(positions) == 1} & temporary
    loops = (step for group in groups for step in group if isinstance(step, Loop))
    return {loop.out.buffer for loop in loops if not loop.reduce and not loop.statement} & alone


def reuse_memory(groups: list[FusionGroup], sizes: Mapping[int, int]) -> dict[int, int]:
    """Map each temporary buffer in ``sizes`` to the buffer whose memory it uses: a dead one of its size, or itself."""
    starting = defaultdict(list)
    ending = defaultdict(list)
    for buffer, positions in users(groups).items():
        if buffer in sizes:
            starting[positions[0]].append(buffer)
            ending[positions[-1]].append(buffer)
    host: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    for position in range(len(groups)):
        for buffer in starting[position]:
            host[buffer] = free[sizes[buffer]].pop() if free[sizes[buffer]] else buffer
        for buffer in ending[position]:
            free[sizes[buffer]].append(host[buffer])
    return host
