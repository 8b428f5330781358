import numpy as np
import pytest
import torch

from ding_like.config.common import PriorityBuffer
from ding_like.data.batch import Batch, Rollout
from ding_like.data.priority import PrioritisedReplay, SumTree
from ding_like.data.replay import Replay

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
    replay = Replay(10, CPU, gamma=0.5, nstep=3)
    replay.add(rollout([1, 2, 100, 100], [0, terminated, 0, 0], [0, truncated, 0, 0]))
    batch = everything(replay)
    assert batch.reward[0] + batch.discount[0] * 10 == target
    assert batch.next_obs[0] == 1.5


def test_a_cut_is_not_bridged():
    replay = Replay(10, CPU, gamma=0.5, nstep=3)
    replay.add(rollout([1]))
    replay.cut()
    replay.add(rollout([100], first=1))
    assert everything(replay).reward.tolist() == [1, 100]


@pytest.mark.parametrize("seed", range(40))
def test_n_step_equals_a_plain_walk_through_the_history(seed):
    rng = np.random.default_rng(seed)
    n_env, nstep, capacity = (int(rng.integers(1, top)) for top in (5, 6, 30))
    replay, parts = Replay(capacity, CPU, 0.5, nstep), []
    for _ in range(12):
        shape = (int(rng.integers(1, 5)), n_env)
        parts.append(rollout(rng.integers(9, size=shape), *(rng.random((2, *shape)) < 0.15), first=replay.written))
        replay.add(parts[-1])
        history, batch = Rollout(*map(np.concatenate, zip(*parts, strict=True))), everything(replay)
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
    replay, generator = PrioritisedReplay(cfg, CPU, 0.9, 1, weighted=True), torch.Generator().manual_seed(0)
    replay.add(rollout([0, 0]))
    replay.learned(Batch(index=torch.tensor([0, 1])), torch.tensor([1.0, -16.0]))
    replay.add(rollout([0], first=2))  # a new row gets the highest priority so far
    for beta in (0.5, 1):
        drawn = replay.draw(900, generator)
        assert drawn.index.bincount().tolist() == pytest.approx([100, 400, 400], abs=1)
        assert (drawn.weight[0], drawn.weight[-1]) == (1, pytest.approx(0.25**beta, rel=1e-4))
