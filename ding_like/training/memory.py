"""Memory checks: what cannot fit is refused before training starts, and not hours into it."""

from pathlib import Path

import psutil
import torch

from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_of(device: torch.device) -> int:
    """The bytes that a GPU, or else the machine or its container, has in all."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])


def check_memory(state: AgentState) -> None:
    """For online training."""
    policy = state.policy
    transition = _transition_bytes(state)
    needs = {
        "other.replay_buffer.replay_buffer_size": policy.replay_bytes(),
        "collect.n_sample": getattr(policy.cfg.collect, "n_sample", 0) * transition,
        "learn.batch_size": policy.cfg.learn.batch_size * transition if policy.replay_bytes() else 0,
    }
    _check(needs, policy.device)


def check_dataset_memory(state: AgentState, rows: int) -> None:
    """For offline training on that many transitions."""
    cfg = state.policy.cfg
    transition = _transition_bytes(state)
    needs = {"learn.batch_size": cfg.learn.batch_size * transition}
    if state.policy.loop == "model_rollouts":
        needs["rollout.starts"] = cfg.rollout.kept * cfg.rollout.starts * cfg.rollout.length * transition
    _check(needs, state.policy.device, rows * transition)


def _transition_bytes(state: AgentState) -> int:
    return 2 * state.observations.stored_bytes + state.policy.action_bytes


def _check(needs: dict[str, int], device: torch.device, dataset_bytes: int = 0) -> None:
    """``needs`` maps keys of ``cfg.policy`` to the bytes that they ask for."""
    needed = dataset_bytes + sum(needs.values())
    memory = memory_of(device)
    if needed > memory:
        largest = max(needs, key=needs.__getitem__)
        fix = f"Lower cfg.policy.{largest}." if needs[largest] > dataset_bytes else "Use a part of the dataset."
        raise UsageError(
            f"Training would need {needed / 1e9:,.1f} GB of memory, but there are {memory / 1e9:,.1f} GB. {fix}"
        )
