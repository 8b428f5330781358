"""``cfg.policy.model.encoder``: a module of the user's own, under any agent's heads."""

import pytest
from helpers import assert_same, small_agent
from torch import nn

pytestmark = pytest.mark.usefixtures("no_curve")


def encoder():
    return nn.Sequential(nn.Linear(3, 7, bias=False), nn.Tanh())


@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("algorithm", ["A2C", "PPOF", "PPOOffPolicy"])
def test_orthogonal_init_leaves_the_encoder_alone(algorithm, shared):
    own = encoder()
    before = own[0].weight.detach().clone()
    model = {"encoder": own, "share_encoder": shared}
    agent = small_agent(algorithm, policy__model=model, policy__learn__ppo_param_init=True)
    for network in (agent.policy.model.actor, agent.policy.model.critic):
        assert_same(network[0][0].weight.detach(), before)
    assert not any(bias.any() for name, bias in agent.policy.model.named_parameters() if name.endswith("bias"))
