"""An instance, which both collects and evaluates."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Counting, Noisy, replayed, rows, small_agent

import ding_like

pytestmark = pytest.mark.usefixtures("no_curve")

ALWAYS = {"policy__eval__evaluator__eval_freq": 1}


class Rollouts(ding_like.Callback):
    def __init__(self):
        self.seen = []

    def on_rollout_end(self, run, rollout):
        self.seen.append(rollout)

    def column(self, name):
        return np.concatenate([getattr(rollout, name) for rollout in self.seen])


@pytest.mark.parametrize("algorithm", ["PPOF", "DQN"])
def test_one_env_finishes_its_episode_before_an_evaluation(algorithm):
    agent = small_agent(algorithm, instance=Counting(23), **ALWAYS)
    steps = agent.train(120, callbacks=[rollouts := Rollouts()]).env_step
    assert rollouts.column("obs").ravel().tolist() == [step % 23 for step in range(steps)]
    assert not rollouts.column("truncated").any() and sum("eval_return" in row for row in rows(agent)) > 4


def test_an_endless_episode_is_cut_for_an_evaluation():
    agent = small_agent("PPOF", instance=Counting(-1), env__max_eval_steps=10, **ALWAYS)
    agent.train(60, callbacks=[rollouts := Rollouts()])
    assert rollouts.column("obs").ravel().tolist() == [*range(26), *range(26), *range(16)]
    assert np.flatnonzero(rollouts.column("truncated")).tolist() == [25, 51]


def test_a_vector_env_keeps_its_rollouts_short_and_sees_its_episodes_end():
    envs = gym.vector.SyncVectorEnv([lambda: Counting(3), lambda: Counting(20)])
    agent = small_agent("DQN", instance=envs, policy__nstep=3, env__norm_reward__use_norm=False, **ALWAYS)
    agent.train(160, callbacks=[rollouts := Rollouts()])
    assert {len(rollout.obs) for rollout in rollouts.seen} == {8}
    assert [row["env_step"] for row in rows(agent) if "eval_return" in row] == [0, 48, 96, 144, 160]
    assert rollouts.column("terminated")[:, 1].sum() == 3
    stored = replayed(agent)  # no n-step return runs on into the episode after a cut
    assert torch.equal(stored.next_obs > stored.obs, torch.ones_like(stored.obs).bool())


def test_evaluating_in_a_vector_env_is_charged_for_all_its_envs():
    class Metered(gym.vector.VectorWrapper):
        steps = 0

        def step(self, actions):
            self.steps += self.num_envs
            return super().step(actions)

    envs = Metered(gym.make_vec("CartPole-v1", 64, "vector_entry_point", max_episode_steps=8))
    cfg = {"policy.collect.n_sample": 512, "policy.learn.batch_size": 512, "env.stop_value": np.inf}
    agent = ding_like.A2CAgent(env=envs, cfg=cfg | {"policy.compile": False})
    agent.cfg.policy.eval.evaluator.eval_freq = 1
    collected = agent.train(30_000, callbacks=[rollouts := Rollouts()]).env_step
    assert envs.steps - rollouts.column("reward").size < 0.35 * collected


def test_evaluation_leaves_the_statistics_of_training_alone():
    env = gym.wrappers.NormalizeObservation(Noisy(length=4))
    agent = small_agent("PPOF", instance=env, **ALWAYS)
    before = env.obs_rms.count
    agent.train(64)
    # Each of four rollouts has 16 steps, 4 resets after them, and one reset at its start.
    assert env.obs_rms.count - before == pytest.approx(4 * 21 + 1)


@pytest.mark.parametrize("is_shared", [True, False])
def test_the_best_policy_plays_with_its_own_statistics(is_shared):
    class PaysTheYoung(gym.wrappers.NormalizeObservation):
        def step(self, action):
            obs, _, *rest = super().step(action)
            return obs, float(self.obs_rms.count < 50), *rest

    env = PaysTheYoung(Noisy(length=2))
    other = {} if is_shared else {"eval_env": PaysTheYoung(Noisy(length=2))}
    cfg = {"policy.collect.n_sample": 100, "env.n_evaluator_episode": 2, "policy.eval.evaluator.eval_freq": 1}
    result = ding_like.A2CAgent(env=env, cfg=cfg, **other).train(200)
    assert result.best_eval_value == 2 and env.obs_rms.count > 200
