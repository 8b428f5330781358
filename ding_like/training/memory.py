"""Memory checks: what cannot fit is refused before training starts, and not hours into it."""

import torch

from ding_like.model.size import activation_bytes
from ding_like.policy.state import AgentState
from ding_like.utils.memory import check_fits, machine_memory


def memory_of(device: torch.device) -> int:
    """The bytes that other programs leave this one on a GPU, or else those of the machine or its container."""
    if device.type != "cuda":
        return machine_memory()
    if not torch.cuda.is_initialized():
        return torch.cuda.get_device_properties(device).total_memory
    # What torch holds already counts as free, since it may be the very buffer that is asked about.
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)


def check_memory(state: AgentState, envs: int) -> None:
    """For online training in that many envs."""
    policy = state.policy
    transition = _transition_bytes(state)
    n_sample = 0 if policy.loop == "episodes" else policy.cfg.collect.n_sample
    needs = {
        "policy.other.replay_buffer.replay_buffer_size": policy.replay_bytes(),
        "policy.collect.n_sample": n_sample * transition,
        "env.collector_env_num": max(envs - n_sample, 0) * transition,  # a rollout has a step of every env at least
        "policy.learn.batch_size": _batch_bytes(state) if policy.replay_bytes() else 0,
    }
    _check(needs, policy.device)


def check_dataset_memory(state: AgentState, rows: int) -> None:
    """For offline training on that many transitions."""
    transition = _transition_bytes(state)
    needs = {"policy.learn.batch_size": _batch_bytes(state)}
    for key, size in state.policy.further_bytes(transition, activation_bytes(state.policy.model)).items():
        needs[key] = needs.get(key, 0) + size
    _check(needs, state.policy.device, rows * transition)


def _transition_bytes(state: AgentState) -> int:
    return 2 * state.observations.stored_bytes + state.policy.action_bytes


def _batch_bytes(state: AgentState) -> int:
    return state.policy.cfg.learn.batch_size * (_transition_bytes(state) + activation_bytes(state.policy.model))


def _check(needs: dict[str, int], device: torch.device, dataset_bytes: int = 0) -> None:
    """``needs`` maps cfg keys to the bytes that they ask for."""
    largest = max(needs, key=needs.__getitem__)
    fix = f"Lower cfg.{largest}." if needs[largest] > dataset_bytes else "Use a part of the dataset."
    check_fits("Training", dataset_bytes + sum(needs.values()), fix, memory_of(device))
