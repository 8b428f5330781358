"""Drops dead steps, fuses loops, and lets temporary tensors share memory so that they stay in the CPU's cache."""

from collections import defaultdict
from collections.abc import Mapping

from ding_like.compiler.steps import Fallback, Loop, Step

Group = list[Step]  # loops that run as one, or any single step


def needed(steps: list[Step], temporary: set[int]) -> list[Step]:
    """Without the steps that write only temporary buffers which nothing reads afterwards."""
    kept, unread = [], set(temporary)
    for step in reversed(steps):
        if isinstance(step, Fallback) or any(view.buffer not in unread for view in step.writes):
            kept.append(step)
            unread.difference_update(view.buffer for view in step.reads)
    return kept[::-1]


def fused(steps: list[Step]) -> list[Group]:
    """Each loop joins the last group that it has to wait for, where it can."""
    groups: list[Group] = []
    last_write: dict[int, int] = {}
    last_use: dict[int, int] = {}
    for step in steps:
        waits = [last_write.get(view.buffer, -1) for view in step.reads]
        place = max(waits + [last_use.get(view.buffer, -1) for view in step.writes], default=-1)
        if place < 0 or not all(_can_share(step, other) for other in groups[place]):
            place = len(groups)
            groups.append([])
        groups[place].append(step)
        for view in step.reads + step.writes:
            last_use[view.buffer] = max(last_use.get(view.buffer, -1), place)
        last_write.update({view.buffer: place for view in step.writes})
    return groups


def _can_share(first: Step, second: Step) -> bool:
    """Whether doing both for one element after another equals doing each for all elements in turn."""
    if not (isinstance(first, Loop) and isinstance(second, Loop)) or first.statement or second.statement:
        return False
    return first.out.shape == second.out.shape and all(
        view == writer.out and not writer.reduce and not (other.reduce and view is other.out)
        for writer, other in ((first, second), (second, first))
        for view in (*other.inputs, other.out)
        if view.buffer == writer.out.buffer
    )


def users(groups: list[Group]) -> dict[int, list[int]]:
    """The groups, in order, that touch each buffer."""
    found = defaultdict(list)
    for place, group in enumerate(groups):
        for buffer in dict.fromkeys(view.buffer for step in group for view in step.reads + step.writes):
            found[buffer].append(place)
    return found


def in_registers(groups: list[Group], temporary: set[int]) -> set[int]:
    """The temporary buffers that live within one pass of one fused loop, and so need no memory."""
    alone = {buffer for buffer, places in users(groups).items() if len(places) == 1} & temporary
    loops = (step for group in groups for step in group if isinstance(step, Loop))
    return {loop.out.buffer for loop in loops if not loop.reduce and not loop.statement} & alone


def shared_memory(groups: list[Group], sizes: Mapping[int, int]) -> dict[int, int]:
    """For each of these temporary buffers, the one whose memory it uses."""
    starting, ending = defaultdict(list), defaultdict(list)
    for buffer, places in users(groups).items():
        if buffer in sizes:
            starting[places[0]].append(buffer)
            ending[places[-1]].append(buffer)
    host: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    for place in range(len(groups)):
        for buffer in starting[place]:
            host[buffer] = free[sizes[buffer]].pop() if free[sizes[buffer]] else buffer
        for buffer in ending[place]:
            free[sizes[buffer]].append(host[buffer])
    return host
