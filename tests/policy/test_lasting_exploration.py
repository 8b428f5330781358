"""Exploration that lasts: held noise, and novelty while a task gives no reward."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counting, Masked, Noisy, both_ways, replayed, small_agent

import ding_like
from ding_like.data.batch import Rollout
from ding_like.data.rewards import has_task_reward
from ding_like.policy.common.exploration import CorrelatedNoise

pytestmark = pytest.mark.usefixtures("no_curve")


def draws(noise, steps):
    return torch.stack([noise.draw().clone() for _ in range(steps)])


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_a_hold_lasts_k_steps_with_probability_one_in_k(correlation):
    values = draws(CorrelatedNoise(20_000, 1, correlation, torch.Generator().manual_seed(0), 5), 12)[..., 0]
    still_first = (values == values[0]).float().mean(1)
    assert still_first[:6].tolist() == pytest.approx([1, 1 / 2, 1 / 3, 1 / 4, 1 / 5, 0], abs=0.01)
    assert values.std(1).tolist() == pytest.approx([1] * 12, abs=0.02)


def test_no_hold_outlasts_its_episode():
    noise = CorrelatedNoise(1000, 2, 0, torch.Generator().manual_seed(0), 100)
    before = noise.draw().clone()
    noise.end_episodes(slice(None), np.arange(1000) < 500)
    is_held = (noise.draw() == before).all(1)
    assert not is_held[:500].any() and is_held[500:].float().mean() == pytest.approx(0.5, abs=0.06)


def test_epsilon_is_still_the_share_of_random_steps():
    policy = small_agent("DQN", Noisy(action_space=gym.spaces.Discrete(4)), policy__collect__noise_hold=20).policy
    policy.set_epsilon_schedule(lambda _: 0.2)
    policy.start_exploring(5000)
    policy.update_schedules()
    greedy = torch.zeros(5000, dtype=torch.long)
    actions = torch.stack([policy.epsilon_greedy(greedy, policy.generator, None) for _ in range(30)])
    assert (actions.flatten().bincount() / actions.numel()).tolist() == pytest.approx([0.85] + [0.05] * 3, abs=0.01)
    assert (actions[1:] == actions[:-1])[actions[:-1] > 0].float().mean() > 0.6


def test_the_warm_up_holds_uniform_actions():
    cfg = {"policy__random_collect_size": 4000, "policy__other__replay_buffer__replay_buffer_size": 4000}
    agent = small_agent("TD3", Counting(50, action_space="continuous"), policy__collect__noise_hold=4, **cfg)
    agent.train(3984)
    actions = replayed(agent).action.view(-1, 2)
    assert np.quantile(actions, [0.1, 0.5, 0.9]) == pytest.approx([-0.8, 0, 0.8], abs=0.1)
    assert (actions[1:] == actions[:-1]).float().mean() == pytest.approx(1 - 1 / (1 + 1 / 2 + 1 / 3 + 1 / 4), abs=0.04)


@pytest.mark.parametrize(("size", "hold", "is_held"), [(2, None, True), (3, None, False), (3, 100, True)])
def test_with_several_joints_only_the_warm_up_holds_unless_a_hold_is_stated(size, hold, is_held):
    stated = {"policy__collect__noise_hold": hold} if hold else {}
    policy = small_agent("SAC", Noisy(action_space=gym.spaces.Box(-1, 1, (size,))), **stated).policy
    policy.start_exploring(1)
    obs = np.zeros((1, 3), np.float32)

    def repeats(act):
        actions = np.stack([act(obs) for _ in range(100)])
        return (actions[1:] == actions[:-1]).any()

    assert repeats(policy.random_actions) and repeats(lambda obs: policy.act(obs, policy.generator)) == is_held


@pytest.mark.parametrize("kind", ["discrete", "multi-discrete"])
def test_a_held_action_gives_way_to_a_mask(kind):
    assert small_agent("DQN", Masked("info", kind), policy__collect__noise_hold=50).train(200).env_step >= 200


@pytest.mark.slow
def test_held_noise_compiled_is_eager():
    both_ways("DQN", policy__collect__noise_hold=8, policy__other__eps__decay=100)


def rollout_with(reward_of, continuous=True, ends=False):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(100, 2))
    action = rng.normal(size=(100, 2, 2)).astype(np.float32) if continuous else rng.integers(3, size=(100, 2))
    terminated = ends & (rng.random((100, 2)) < 0.1)
    reward = np.float32(reward_of(state, action.clip(-1, 1) if continuous else action) + 0 * state)
    return Rollout(state, action, reward, state, terminated, np.zeros_like(terminated))


@pytest.mark.parametrize(
    ("rollout", "expected"),
    [
        (rollout_with(lambda s, a: 0), False),
        (rollout_with(lambda s, a: 0, ends=True), False),
        (rollout_with(lambda s, a: -1), False),
        (rollout_with(lambda s, a: -0.1 * (a**2).sum(-1)), False),
        (rollout_with(lambda s, a: -abs(a).sum(-1) - 1), False),
        (rollout_with(lambda s, a: -1.0 * (a == 1), continuous=False), False),
        (rollout_with(lambda s, a: -1 - 99 * (s > np.quantile(s, 0.9))), False),  # a cliff
        (rollout_with(lambda s, a: -1 - 99 * (s > np.quantile(s, 0.9)), ends=True), True),
        (rollout_with(lambda s, a: -1 - 99 * (s > np.quantile(s, 0.1))), True),  # a small place that costs less
        (rollout_with(lambda s, a: -1.0 * (s > np.quantile(s, 0.9))), True),  # nothing says that it should hurry
        (rollout_with(lambda s, a: 1, ends=True), True),
        (rollout_with(lambda s, a: 0.01 * s - (a**2).sum(-1)), True),
        (rollout_with(lambda s, a: s == s.max(), continuous=False), True),
    ],
)
def test_costs_of_time_and_of_actions_are_no_task_reward(rollout, expected):
    assert has_task_reward(rollout) is expected


class PaysLater(Noisy):
    def __init__(self, after, **options):
        super().__init__(truncate=True, **options)
        self.left = after

    def step(self, action):
        obs, reward, *rest = super().step(action)
        self.left -= 1
        return obs, reward * (self.left < 0), *rest


@pytest.mark.parametrize(
    ("when", "after", "steps"),
    [
        ("asked", 99, 0),
        ("always", 0, 64),
        ("unrewarded", 0, 0),
        ("unrewarded", 99, 64),
        ("unrewarded", 16, 32 + 5 * 32),
    ],
)
def test_novelty_starts_without_reward_and_fades_sooner_with_one(when, after, steps):
    agent = small_agent("PPOF", lambda: PaysLater(after), policy__rnd__when=when)
    agent.train(64)
    assert agent.policy.rnd.steps == steps


@pytest.mark.parametrize(
    ("after", "options", "first_update"),
    [
        (0, {}, 16),
        (100, {}, 512),  # the rewards are looked at every 500 steps
        (10**6, {}, 640),
        (10**6, {"policy__max_random_collect_size": 0}, 16),
    ],
)
def test_the_warm_up_waits_for_a_task_reward(after, options, first_update, capsys):
    options = {"policy__max_random_collect_size": 640} | options
    agent = small_agent("SAC", lambda: PaysLater(after, action_space="continuous"), **options)
    agent.train(656)
    assert agent.policy.counters.train_iter == 4 * (1 + (656 - first_update) // 16)
    assert capsys.readouterr().err.count("nothing is learned until") == (first_update > 16)


def test_a_stated_warm_up_is_kept():
    env = Noisy(action_space="continuous")
    cfgs = [{}, {"policy.random_collect_size": 10}]
    assert [ding_like.SACAgent(env=env, cfg=cfg).cfg.policy.max_random_collect_size for cfg in cfgs] == [50_000, 0]
