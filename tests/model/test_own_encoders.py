"""``cfg.policy.model.encoder``: a module of the user's own, under any agent's heads."""

import pytest
from helpers import OFFLINE_PAIRS, PAIRS, Noisy, assert_same, small_agent, small_offline, weights
from torch import nn

import ding_like
from ding_like.model import DQN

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


def has_encoder(network):
    return any(tuple(weight.shape) == (7, 3) for weight in network.parameters())


@pytest.mark.parametrize(("algorithm", "kind"), [*PAIRS, *OFFLINE_PAIRS])
def test_every_agent_trains_it_and_loads_with_it(algorithm, kind):
    own = encoder()
    before = own[0].weight.detach().clone()
    if (algorithm, kind) in PAIRS:
        agent = small_agent(algorithm, Noisy(action_space=kind), policy__model__encoder=own)
    else:
        agent = small_offline(algorithm, kind, policy__model__encoder=own)
    agent.train(32 if (algorithm, kind) in PAIRS else 4)
    assert not own[0].weight.equal(before)
    networks = [getattr(agent.policy, name, None) for name in ("baseline", "value_and_sigma")]
    networks += [getattr(agent.policy.model, name, None) for name in ("actor", "critic")]
    assert all(has_encoder(network) for network in networks if network)

    with pytest.raises(ValueError, match=r"load\(path, encoder=\.\.\.\)"):
        ding_like.load("run")
    loaded = ding_like.load("run", encoder=encoder(), env=Noisy(action_space=kind))
    assert_same(loaded.policy.state_dict(), agent.policy.state_dict())
    if (algorithm, kind) in PAIRS:
        assert loaded.train(16).env_step > agent.policy.counters.env_step


@pytest.mark.parametrize("algorithm", ["DQN", "SAC", "PPOF", "PG"])
def test_a_frozen_encoder_stays_as_it_is(algorithm):
    own = encoder().requires_grad_(False)
    before = own[0].weight.clone()
    agent = small_agent(algorithm, policy__model__encoder=own)
    first = weights(agent)
    agent.train(48)
    assert own[0].weight.equal(before) and not weights(agent).equal(first)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (nn.Linear(4, 7), "shape 3 .* but it raised RuntimeError"),
        (nn.Flatten(0), r"it gave shape \(6,\)"),
        (nn.GRU(3, 4), "it gave a tuple"),
        (nn.Linear, "give a torch module"),
        ("resnet", "give a torch module"),
    ],
)
def test_an_unfit_encoder_is_refused(bad, message):
    with pytest.raises(ValueError, match=message):
        small_agent("SAC", policy__model__encoder=bad)


def test_an_encoder_that_would_go_unused_is_named(capsys):
    small_agent("DQN", model=DQN(3, 2), policy__model__encoder=encoder())
    assert "does not hold cfg.policy.model.encoder" in capsys.readouterr().err
    small_agent("DQN").save("plain.pth")
    with pytest.raises(ValueError, match="Leave encoder= out"):
        ding_like.load("plain.pth", encoder=encoder())


@pytest.mark.parametrize("make", [lambda: DQN(3, 2, [5]), lambda cfg: DQN(cfg.obs_shape, cfg.action_shape, [5])])
def test_a_function_makes_the_model_from_the_seed(make):
    first, again, other = (small_agent("DQN", model=make, seed=seed) for seed in (1, 1, 2))
    assert weights(first).equal(weights(again)) and not weights(first).equal(weights(other))
    assert weights(ding_like.load(other.save("other.pth"), model=make)).equal(weights(other))
