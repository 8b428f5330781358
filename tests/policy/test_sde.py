"""State-dependent exploration, and the other keys that definitions need of the policies."""

import math

import numpy as np
import pytest
import torch
from helpers import Counting, Noisy, assert_same, both_ways, small_agent, training_state

from ding_like.data.batch import Batch
from ding_like.learn.optimizer import Adam
from ding_like.model.heads import SDEHead
from ding_like.model.layers import HeadShape, Style
from ding_like.policy.common.exploration import GSDENoise

pytestmark = pytest.mark.usefixtures("no_curve")


class Still(Counting):
    """Always observes the same, and writes down its actions."""

    actions = []

    def observe(self):
        return np.ones(1, np.float32)

    def step(self, action):
        self.actions.append(float(np.ravel(action[-1])[0]))
        return super().step(action)


def test_held_noise_has_the_spread_that_the_density_assumes():
    head = SDEHead(HeadShape(2, 1, 0, Style()), 1, math.log(0.5), squashed=True)
    output = head(torch.tensor([[3.0, 4]]).expand(20_000, 2))
    assert output["sigma"][0].item() == pytest.approx(2.5)
    (noise := GSDENoise(output, 20_000, -1, torch.Generator().manual_seed(0))).start_rollout(1)
    assert noise.offset(output).std().item() == pytest.approx(2.5, rel=0.02)
    head.mu.bias.data.fill_(100)
    assert head(torch.zeros(1, 2))["mu"].item() == 2


@pytest.mark.parametrize(
    ("algorithm", "kind"), [(n, "continuous") for n in ("SAC", "PPOF", "A2C")] + [("PPOF", "hybrid")]
)
@pytest.mark.parametrize(("period", "draws"), [(-1, 1), (3, 4), (1, 12)])
def test_the_noise_is_held(algorithm, kind, period, draws):
    cfg = {"policy__model__use_sde": True, "policy__collect__sde_sample_freq": period, "policy__collect__n_sample": 12}
    cfg |= {"policy__collect__use_sde_at_warmup": True} if algorithm == "SAC" else {}
    cfg |= {"env__collector_env_num": 1, "env__norm_obs__use_norm": False, "policy__model__sde_log_std_init": -4}
    agent = small_agent(algorithm, Still(action_space=kind), **cfg)
    agent.components.envs.eval_env = Counting(action_space=kind)
    Still.actions.clear()
    agent.train(12, debug=True)
    assert len(Still.actions) == 12 and len(set(Still.actions)) == draws


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["SAC", "PPOF"])
def test_compiled_sde_equals_eager(algorithm):
    both_ways(algorithm, "continuous", policy__model__use_sde=True, policy__collect__sde_sample_freq=3)


def test_without_debiasing_adam_is_rmsprop():
    ours, theirs = (torch.nn.Parameter(torch.tensor([1.0, -2])) for _ in range(2))
    adam, rms = Adam([ours], 0.1, betas=(0, 0.99), eps=1e-2, debias=False), torch.optim.RMSprop([theirs], 0.1, eps=1e-2)
    for _ in range(3):
        adam.minimize(ours.square().sum())
        rms.zero_grad(), theirs.square().sum().backward(), rms.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.slow
@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize("options", [{}, {"policy__nstep": 3}, {"env__frame_stack": 2}])
def test_a_compact_buffer_gives_the_same_training(truncate, options):
    states = []
    for compact in (False, True):
        cfg = {"policy__other__replay_buffer__compact": compact, **options}
        (agent := small_agent("DQN", Noisy(truncate=truncate), **cfg)).train(96)
        states.append(training_state(agent)["model"])
    assert_same(*states)


@pytest.mark.slow
@pytest.mark.parametrize(("length", "truncate", "least"), [(1, False, 200), (50, True, 200), (3, True, 150)])
def test_a_compact_buffer_wraps_and_keeps_time_limits_right(length, truncate, least):
    (
        agent := small_agent(
            "DQN", Counting(length, truncate), policy__other__replay_buffer__compact=True, policy__nstep=1
        )
    ).train(800)
    replay = agent.components.state.replay
    rows = replay.gather(Batch(index=replay.sample_indices(3000, torch.Generator()).index))
    assert len(replay) >= least and replay.rings()["frames"].capacity < 220
    assert ((rows.next_obs == rows.obs + 1)[:, 0] == truncate).all() and ((rows.discount > 0) == truncate).all()
