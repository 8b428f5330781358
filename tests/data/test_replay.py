from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch

from ding_like.config.common import PriorityBuffer
from ding_like.data.batch import Batch, Rollout
from ding_like.data.replay.buffer import ReplayBuffer
from ding_like.data.replay.frames import FrameStore
from ding_like.data.replay.prioritized import PrioritizedReplayBuffer, SumTree
from ding_like.envs.spaces.observations import Observations

CPU = torch.device("cpu")


def rollout(reward, terminated=None, truncated=None, first=0):
    """Each step's observation is its number in the stream; ``next_obs`` adds a half."""
    reward = np.array(reward, np.float32).reshape(len(reward), -1)
    obs = first + np.arange(reward.size, dtype=np.float32).reshape(*reward.shape, 1)
    ends = [
        np.array(np.zeros_like(reward) if e is None else e, bool).reshape(reward.shape) for e in (terminated, truncated)
    ]
    return Rollout(obs, np.zeros(reward.shape, np.int64), reward, obs + 0.5, *ends)


def everything(replay):
    return replay.gather(Batch(index=torch.arange(len(replay))))


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(0, 1, 4.5), (1, 0, 2), (1, 1, 2)])
def test_n_step_stops_at_the_episodes_end(terminated, truncated, target):
    replay = ReplayBuffer(10, CPU, gamma=0.5, nstep=3)
    replay.add(rollout([1, 2, 100, 100], [0, terminated, 0, 0], [0, truncated, 0, 0]))
    batch = everything(replay)
    assert batch.reward[0] + batch.discount[0] * 10 == target
    assert batch.next_obs[0] == 1.5


def test_a_cut_is_not_bridged():
    replay = ReplayBuffer(10, CPU, gamma=0.5, nstep=3)
    replay.add(rollout([1]))
    replay.end_episodes()
    replay.add(rollout([100], first=1))
    assert everything(replay).reward.tolist() == [1, 100]


@pytest.mark.parametrize("seed", range(40))
def test_n_step_equals_a_plain_walk_through_the_history(seed):
    rng = np.random.default_rng(seed)
    n_env, nstep, capacity = (int(rng.integers(1, top)) for top in (5, 6, 30))
    replay, parts = ReplayBuffer(capacity, CPU, 0.5, nstep), []
    for _ in range(12):
        shape = (int(rng.integers(1, 5)), n_env)
        parts.append(rollout(rng.integers(9, size=shape), *(rng.random((2, *shape)) < 0.15), first=replay.written))
        replay.add(parts[-1])
        history, batch = Rollout.joined(parts), everything(replay)
        assert sorted(batch.obs.flatten().tolist()) == list(range(replay.written))[-capacity:]
        for row, number in enumerate(batch.obs.flatten().long().tolist()):
            (start, env), reward, discount = divmod(number, n_env), 0, 1
            for t in range(start, min(start + nstep, len(history.reward))):
                reward += discount * history.reward[t, env]
                discount *= 0 if history.terminated[t, env] else 0.5
                if history.terminated[t, env] or history.truncated[t, env]:
                    break
            assert (batch.reward[row], batch.discount[row]) == (reward, discount)
            assert batch.next_obs[row].item() == history.next_obs[t, env, 0]


@pytest.mark.parametrize("capacity", [1, 31, 32, 33, 2000])
def test_sum_tree_equals_a_search_of_the_cumulative_weights(capacity):
    rng, tree = np.random.default_rng(capacity), SumTree(capacity)
    weight = rng.random(capacity) * (rng.random(capacity) < 0.7)
    weight[0] = 1
    tree.set(np.arange(capacity), weight)
    points = rng.random(500)
    assert (tree.find(points) == np.searchsorted(weight.cumsum(), points * weight.sum(), "right")).all()
    assert weight[tree.find(np.array([1.0]))] > 0


def test_priorities_and_importance_weights():
    cfg = PriorityBuffer(replay_buffer_size=10, alpha=0.5, beta=0.5, anneal_step=1)
    replay, generator = PrioritizedReplayBuffer(cfg, CPU, 0.9, 1, weighted=True), torch.Generator().manual_seed(0)
    replay.add(rollout([0, 0]))
    replay.update_priorities(Batch(index=torch.tensor([0, 1])), torch.tensor([1.0, -16.0]))
    replay.add(rollout([0], first=2))  # a new row gets the highest priority so far
    for beta in (0.5, 1):
        drawn = replay.sample_indices(900, generator)
        assert drawn.index.bincount().tolist() == pytest.approx([100, 400, 400], abs=1)
        assert (drawn.weight[0], drawn.weight[-1]) == (1, pytest.approx(0.25**beta, rel=1e-4))


def counting_frames(n_env, depth, length):
    """Steps of envs whose frames show how far their episodes have got, which are cut at ``length``."""
    count = np.zeros(n_env, int)
    while True:
        stacks = [np.maximum(count[:, None] + ahead + np.arange(1 - depth, 1), 0) for ahead in (0, 1)]
        obs, next_obs = (
            np.broadcast_to(s[None, ..., None, None], (1, n_env, depth, 2, 2)).astype("u1") for s in stacks
        )
        ends = count + 1 == length
        yield Rollout(obs, count[None], np.ones((1, n_env), np.float32), next_obs, ends[None] & False, ends[None])
        count = np.where(ends, 0, count + 1)


def frames_for(capacity, depth):
    return FrameStore(Observations(gym.spaces.Box(0, 255, (depth, 2, 2), np.uint8), depth), capacity, CPU)


@pytest.mark.parametrize("depth", [1, 4])
def test_compact_replay_never_mixes_episodes(depth):
    replay, steps = ReplayBuffer(7, CPU, 0.5, frames=frames_for(7, depth)), counting_frames(1, depth, 3)
    for _ in range(20):
        replay.add(next(steps))
        batch = everything(replay)
        assert (batch.next_obs[:, -1] == batch.obs[:, -1] + 1).all()
    assert len(replay) == 7 and replay._frames.ring.written == 20 + 7  # a frame a step, and one an episode


@pytest.mark.parametrize("seed", range(30))
def test_compact_replay_equals_plain_replay_also_when_frames_run_out(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("ding_like.data.replay.frames._SPARE_BYTES", 0)
    n_env, depth, nstep, capacity = (int(rng.integers(*bounds)) for bounds in ((1, 4), (1, 5), (1, 4), (100, 150)))
    cfg, generator = PriorityBuffer(replay_buffer_size=capacity), torch.Generator().manual_seed(0)
    plain, frames = ReplayBuffer(capacity, CPU, 0.5, nstep), frames_for(capacity, depth)
    compact = (
        PrioritizedReplayBuffer(cfg, CPU, 0.5, nstep, False, frames)
        if seed % 2
        else ReplayBuffer(capacity, CPU, 0.5, nstep, frames)
    )
    steps = counting_frames(n_env, depth, rng.integers(1, 3, n_env))
    while plain.written < 3 * capacity:
        rows = Rollout.joined([next(steps) for _ in range(rng.integers(1, 9))])
        marks = (plain.written + np.arange(rows.size)).reshape(rows.reward.shape)
        plain.add(replace(rows, action=marks)), compact.add(replace(rows, action=marks))
        drawn = compact.sample_indices(3000, generator)
        torch.testing.assert_close(dict(compact.gather(drawn)), dict(plain.gather(drawn)), rtol=0, atol=0)
        assert compact.gather(drawn).action.unique().tolist() == list(range(plain.written))[-len(compact) :]
    assert capacity / 2 <= len(compact) < capacity


def test_frames_that_do_not_follow_on_are_kept_as_they_are():
    obs, next_obs = np.random.default_rng(0).integers(256, size=(2, 5, 2, 4, 2, 2), dtype=np.uint8)
    replay = ReplayBuffer(100, CPU, 0.5, frames=frames_for(100, 4))
    replay.add(replace(rollout(np.zeros((5, 2))), obs=obs, next_obs=next_obs))
    batch = everything(replay)
    assert (batch.obs.numpy() == obs.reshape(10, 4, 2, 2)).all()
    assert (batch.next_obs.numpy() == next_obs.reshape(10, 4, 2, 2)).all()
