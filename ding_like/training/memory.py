"""What cannot fit in memory is refused before training starts, and not hours into it."""

from pathlib import Path

import psutil
import torch

from ding_like.policy.state import AgentState
from ding_like.utils.errors import UsageError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_of(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])


def check_memory(core: AgentState) -> None:
    policy, transition = core.policy, 2 * core.observations.stored_bytes + core.policy.action_bytes
    needs = {
        "other.replay_buffer.replay_buffer_size": policy.replay_bytes(),
        "collect.n_sample": getattr(policy.cfg.collect, "n_sample", 0) * transition,
        "learn.batch_size": policy.cfg.learn.batch_size * transition if policy.replay_bytes() else 0,
    }
    _check(needs, policy.device)


def check_dataset_memory(core: AgentState, rows: int) -> None:
    cfg, transition = core.policy.cfg, 2 * core.observations.stored_bytes + core.policy.action_bytes
    needs = {"learn.batch_size": cfg.learn.batch_size * transition}
    if rollout := getattr(cfg, "rollout", None):
        needs["rollout.starts"] = rollout.kept * rollout.starts * rollout.length * transition
    _check(needs, core.policy.device, rows * transition)


def _check(needs: dict[str, int], device: torch.device, data: int = 0) -> None:
    largest = max(needs, key=needs.__getitem__)
    if (needed := data + sum(needs.values())) > (memory := memory_of(device)):
        raise UsageError(
            f"Training would need {needed / 1e9:,.1f} GB of memory, but there are {memory / 1e9:,.1f} GB. "
            + (f"Lower cfg.policy.{largest}." if needs[largest] > data else "Use a part of the dataset.")
        )
