"""When each algorithm's target network moves, how far, and which of its weights."""

import pytest
import torch
from hand_worked import make, transition

from ding_like.learn.learner import Learner
from ding_like.offline.policies.cql import CQLPolicy, DiscreteCQLPolicy
from ding_like.offline.policies.iql import DiscreteIQLPolicy, IQLPolicy
from ding_like.offline.policies.mopo import MOPOPolicy
from ding_like.offline.policies.td3_bc import TD3BCPolicy
from ding_like.policy import C51Policy, DDPGPolicy, DQNPolicy, SACPolicy, SQLPolicy, TD3Policy
from ding_like.policy.sac import DiscreteSACPolicy

DISCRETE = {"action_space": "discrete"}


def check_steps(policy, tau, every=1, still=()):
    """After each ``every``-th update, the target goes ``tau`` of the way to the weights that this update left.

    The weights whose names start with ``still`` never move.
    """
    generator, learner = torch.Generator().manual_seed(0), Learner(policy)
    target = dict(policy.target_model.module.named_parameters())
    assert not still or any(name.startswith(still) for name in target)
    for weight in target.values():
        weight.add_(torch.randn(weight.shape, generator=generator), alpha=0.1)
    expected = {name: weight.clone() for name, weight in target.items()}
    for step in range(1, 8):
        with learner.training():
            learner.step(transition([0.25] if policy.action_kind == "continuous" else 1, obs=[[0.5]]))
        for name, weight in policy.model.named_parameters():
            if step % every == 0 and not name.startswith(still):
                expected[name] = (1 - tau) * expected[name] + tau * weight.detach()
        torch.testing.assert_close(target, expected, rtol=0, atol=0 if tau == 1 else 1e-6)


@pytest.mark.parametrize(("tau", "every"), [(1, 3), (1, 1), (0.25, 3), (0.25, 1)])
@pytest.mark.parametrize("kind", [DQNPolicy, C51Policy, SQLPolicy])
def test_q_learning_copies_or_averages_at_its_interval(kind, tau, every):
    check_steps(make(kind, None, learn={"target_tau": tau, "target_update_freq": every}), tau, every)


@pytest.mark.parametrize("actor_every", [1, 2])
@pytest.mark.parametrize("kind", [DDPGPolicy, TD3Policy, TD3BCPolicy])
def test_target_actor_and_critics_follow_at_every_update(kind, actor_every):
    check_steps(make(kind, None, 1, learn={"target_theta": 0.25, "actor_update_freq": actor_every}), 0.25)


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize(("kind", "actions", "cfg"), [(SACPolicy, 1, {}), (DiscreteSACPolicy, 2, DISCRETE)])
def test_sacs_target_critics_follow_at_its_interval(kind, actions, cfg, every):
    learn = {"target_theta": 0.25, "target_update_freq": every, "actor_update_freq": 2}
    check_steps(make(kind, None, actions, learn=learn, **cfg), 0.25, every, still="actor")


@pytest.mark.parametrize(
    ("kind", "actions", "cfg"),
    [(CQLPolicy, 1, {}), (IQLPolicy, 1, {}), (DiscreteIQLPolicy, 2, DISCRETE), (MOPOPolicy, 1, {})],
)
def test_offline_target_critics_follow_at_every_update(kind, actions, cfg):
    learn = {"target_theta": 0.25, "actor_update_freq": 2}
    check_steps(make(kind, None, actions, learn=learn, **cfg), 0.25, still="actor")


def test_discrete_cqls_target_follows_at_every_update():
    check_steps(make(DiscreteCQLPolicy, None, learn__target_theta=0.25, **DISCRETE), 0.25)
