"""The scales of rewards and value targets, the timing of target networks, and noise at episode ends."""

import numpy as np
import pytest
import torch
from helpers import Counting, assert_same, small_agent, small_offline

import ding_like
from ding_like.data import Batch, Rollout
from ding_like.learn.learner import Learner
from ding_like.model.layers import output_layer

pytestmark = pytest.mark.usefixtures("no_curve")


def rollout_of(rewards):
    """One-step episodes of one env."""
    steps = len(rewards)
    obs = np.zeros((steps, 1, 3), np.float32)
    ends = np.ones((steps, 1), bool)
    return Rollout(obs, np.zeros((steps, 1), np.int64), np.array(rewards, np.float32)[:, None], obs, ends, ~ends)


@pytest.mark.parametrize(
    ("rewards", "normalised"),
    [([0] * 20_000 + [1], [10, 5]), ([0] * 20_000 + [-4], [2.5, 1.25]), ([2, -2] * 5, [0.5, 0.25])],
    ids=["sparse", "sparse and negative", "dense"],
)
def test_a_normalised_reward_is_at_most_ten_and_stays_linear(rewards, normalised):
    preprocessor = small_agent("DQN").policy.preprocessor
    preprocessor.observe(rollout_of(rewards))
    assert preprocessor.reward(torch.tensor([1, 0.5])).tolist() == pytest.approx(normalised)


def test_the_floor_under_the_reward_scale_is_saved():
    first, second = (small_agent("DQN").policy for _ in range(2))
    first.preprocessor.observe(rollout_of([0] * 1000 + [1]))
    second.load_state_dict(first.state_dict())
    second.preprocessor.observe(rollout_of([0] * 1000))
    assert second.preprocessor.reward(torch.tensor(1.0)).item() == pytest.approx(10)


@pytest.mark.parametrize("value_norm", ["baseline", "popart", "symlog", "value_rescale"])
def test_off_policy_ppo_reads_an_old_row_in_the_critics_present_units(value_norm):
    policy = small_agent("PPOOffPolicy", env__norm_reward__use_norm=False, policy__learn__value_norm=value_norm).policy
    replay = policy.make_replay()
    replay.add(policy.to_store(rollout_of([1, -1])))
    replay.add(policy.to_store(rollout_of([30, -30])))  # which widens the units
    batch = policy.preprocess(replay.gather(Batch(index=torch.arange(4))))
    assert policy.value_scale.decode(batch.target).tolist() == pytest.approx([1, -1, 30, -30], rel=1e-3)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("delayed", "moves"), [(False, [True] * 4), (True, [False, True] * 2)])
def test_td3_bc_can_move_its_targets_only_with_the_actor(delayed, moves, compile):
    agent = small_offline("TD3BC", policy__learn__delay_target_update=delayed, policy__compile=compile)
    targets = []

    def note(_=None):
        targets.append(torch.cat([weight.flatten() for weight in agent.policy.target_model.parameters()]))

    agent.train(20, n_iter_log_show=1, callbacks=[lambda row: row["train_iter"] == len(targets) and note()])
    assert [not targets[step].equal(targets[step - 1]) for step in range(17, 21)] == moves


@pytest.mark.parametrize(("delayed", "moves"), [(False, True), (True, False)])
def test_td3_can_leave_its_targets_when_it_leaves_the_actor(delayed, moves):
    agent = small_agent("TD3", policy__learn={"delay_target_update": delayed, "actor_update_freq": 1000})
    before = [weight.clone() for weight in agent.policy.target_model.parameters()]
    assert agent.train(48).train_iter
    after = agent.policy.target_model.parameters()
    assert any(not old.equal(new) for old, new in zip(before, after, strict=True)) is moves


def test_recomputing_advantages_counts_a_rollout_once_and_keeps_the_clips_anchor(monkeypatch):
    learn = {"value_norm": "baseline", "recompute_adv": True, "epoch_per_collect": 3, "target_kl": None}
    agent = small_agent("PPOF", policy__learn=learn)
    epochs = []
    run_epoch = Learner.run_epoch
    monkeypatch.setattr(
        Learner, "run_epoch", lambda self, rows, *sizes: epochs.append(rows) or run_epoch(self, rows, *sizes)
    )
    agent.train(16)
    first, _, last = epochs
    assert agent.policy.value_scale.moments.count == 16
    assert_same(last.value, first.value)
    assert not last.advantage.equal(first.advantage) and not last.target.equal(first.target)


@pytest.mark.parametrize("compile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_correlated_noise_starts_anew_with_each_episode(compile):
    collect = {"noise_sigma": 0.1, "noise_correlation": 0.9, "n_sample": 4000}
    policy = {"collect": collect, "random_collect_size": 0, "compile": compile}
    agent = small_agent("DDPG", Counting(length=2, action_space="continuous"), policy=policy)
    rollouts = []

    class Keep(ding_like.Callback):
        def on_rollout_end(self, run, rollout):
            rollouts.append(rollout)

    agent.train(4000, callbacks=[Keep()])
    first, second = rollouts[0].action[0::2], rollouts[0].action[1::2]
    assert np.corrcoef(first.ravel(), second.ravel())[0, 1] == pytest.approx(0.9, abs=0.03)
    assert np.corrcoef(second[:-1].ravel(), first[1:].ravel())[0, 1] == pytest.approx(0, abs=0.07)
    assert first.std() == pytest.approx(0.1, rel=0.1)


@pytest.mark.parametrize("algorithm", ["DDPG", "TD3"])
@pytest.mark.parametrize(("weight", "comes_back"), [(0, False), (1e-3, True)])
def test_the_saturation_penalty_brings_an_actor_back_that_its_critic_cannot_move(algorithm, weight, comes_back):
    agent = small_agent(algorithm, policy__learn={"saturation_weight": weight, "learning_rate_actor": 0.01})
    model = agent.policy.model
    for parameter in model.critic.parameters():
        parameter.requires_grad_(False).zero_()
    bias = output_layer(model.actor_head).bias
    bias.detach().fill_(5)
    agent.train(96)
    assert bool((bias < 4.99).all()) is comes_back
