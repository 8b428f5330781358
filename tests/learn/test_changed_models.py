"""Parameters that are frozen, unfrozen, replaced or assigned must train as with a new torch optimiser."""

import copy

import pytest
import torch
from helpers import Noisy, assert_same, small_agent, small_offline, weights
from torch import nn
from torch.nn.utils import prune

import ding_like
from ding_like.learn import Adam
from ding_like.policy import DQNPolicy

pytestmark = pytest.mark.usefixtures("no_curve")


class Net(nn.Module):
    def __init__(self, frozen=False):
        super().__init__()
        torch.manual_seed(0)
        self.trunk, self.head = nn.Linear(3, 4).requires_grad_(not frozen), nn.Linear(4, 2)

    def forward(self, x):
        return {"logit": self.head(self.trunk(x).tanh())}


def widen(net):
    net.trunk.weight.data, net.trunk.bias.data = torch.randn(6, 3), torch.randn(6)
    net.head.weight.data = torch.randn(2, 6)


EDITS = {
    "freeze": lambda net: net.trunk.requires_grad_(False),
    "unfreeze": lambda net: net.trunk.requires_grad_(True),
    "new head": lambda net: setattr(net, "head", nn.Linear(4, 2)),
    "deeper head": lambda net: setattr(net, "head", nn.Sequential(nn.Linear(4, 4), nn.Tanh(), net.head)),
    "new bias": lambda net: setattr(net.head, "bias", nn.Parameter(torch.ones(2))),
    "data": lambda net: setattr(net.head.weight, "data", torch.ones(2, 4)),
    "assign": lambda net: net.load_state_dict(copy.deepcopy(net.state_dict()), assign=True),
    "weight norm": lambda net: nn.utils.parametrizations.weight_norm(net.head),
    "pruned": lambda net: prune.l1_unstructured(net.trunk, "weight", 0.3),
    "wider": widen,
}
KEEP_THE_LAYERS = ("freeze", "unfreeze", "data")


def policy_of(net):
    return DQNPolicy({"model": {"obs_shape": 3, "action_shape": 2}, "learn": {"learning_rate": 0.01}}, net)


@pytest.mark.parametrize("name", EDITS)
def test_steps_equal_torch_optim_with_the_moments_of_unchanged_parameters(name):
    ours, theirs = Net(name == "unfreeze"), Net(name == "unfreeze")
    policy, reference = policy_of(ours), torch.optim.Adam(theirs.parameters(), 0.01)
    policy.optimizer.clip_norm = None
    for step in range(20):
        if step == 10:
            for net in (ours, theirs):
                torch.manual_seed(1)
                EDITS[name](net)
            old, reference = reference.state, torch.optim.Adam(theirs.parameters(), 0.01)
            reference.state.update(
                {p: old[p] for p in theirs.parameters() if p in old and old[p]["exp_avg"].shape == p.shape}
            )
            if name not in KEEP_THE_LAYERS:
                with pytest.raises(ValueError, match=r"rebuild_optimizers\(\)"):
                    policy.state_dict()
                policy.rebuild_optimizers()
        x = torch.randn(8, 3)
        policy.optimizer.minimize(ours(x)["logit"].square().mean())
        reference.zero_grad()
        theirs(x)["logit"].square().mean().backward()
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), atol=1e-5, rtol=1e-4)
    policy.target_model.update(1)
    torch.testing.assert_close(policy.target_model(x), ours(x))


def test_a_target_keeps_its_lag_for_old_weights_and_still_follows_frozen_ones():
    net = Net()
    policy = policy_of(net)
    nn.init.constant_(net.trunk.bias, 8), nn.init.zeros_(policy.target_model.module.trunk.bias)
    net.trunk.requires_grad_(False)
    net.head = nn.Linear(4, 2)
    policy.rebuild_optimizers()
    policy.target_model.update(0.25)
    target = policy.target_model.module
    assert target.trunk.bias.tolist() == [2] * 4 and target.head.weight.equal(net.head.weight)


@pytest.mark.parametrize("name", ["unfreeze", "deeper head", "wider"])
def test_an_edited_model_trains_saves_and_loads_with_its_moments(name):
    def edited():
        EDITS[name](net := Net(name == "unfreeze"))
        return net

    agent = small_agent("DQN", model=(net := Net(name == "unfreeze")))
    agent.train(64)
    EDITS[name](net)
    if name not in KEEP_THE_LAYERS:
        with pytest.raises(ValueError, match=r"agent.policy.rebuild_optimizers\(\)"):
            agent.train(64)
        agent.policy.rebuild_optimizers()
    before = copy.deepcopy(net.state_dict())
    agent.train(64)
    assert not any(map(torch.equal, before.values(), net.state_dict().values()))
    assert weights(agent.best).shape == weights(agent).shape
    loaded = ding_like.load(agent.save("agent.pth.tar"), env=Noisy(), model=edited())
    torch.testing.assert_close(loaded.policy.state_dict(), agent.policy.state_dict(), atol=0, rtol=0)


def test_moments_are_matched_by_name_when_other_layers_are_frozen():
    first, second = policy_of(Net(frozen=True)), policy_of(Net())
    first.optimizer.minimize(first.model(torch.ones(1, 3))["logit"].sum())
    second.load_state_dict(first.state_dict())
    assert second.optimizer.mean.tolist() == [0] * 16 + first.optimizer.mean.tolist()


class ActorCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.actor, self.critic = nn.Linear(3, 1), nn.Linear(4, 1)

    def forward(self, inputs, mode):
        if mode == "compute_actor":
            return {"action": (getattr(self, "gain", 1) * self.actor(inputs)).tanh()}
        x = torch.cat([inputs["obs"], inputs["action"]], 1)
        return {"q_value": self.critic(x)[:, 0] + getattr(self, "level", 0)}


def test_new_parameters_go_to_the_actors_or_the_critics_optimiser():
    agent = small_agent("DDPG", model=(model := ActorCritic().requires_grad_(True)))
    model.actor.requires_grad_(False)  # as when a critic is warmed up
    start = model.actor.weight.clone()
    agent.train(64)
    assert model.actor.weight.equal(start)
    model.gain, model.level = nn.Parameter(torch.ones(1)), nn.Parameter(torch.zeros(1))
    model.actor, model.critic = nn.Linear(3, 1), nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
    agent.policy.rebuild_optimizers()
    agent.train(64)
    assert set(agent.policy.actor_optimizer.parameters) == {model.gain, *model.actor.parameters()}
    assert set(agent.policy.critic_optimizer.parameters) == {model.level, *model.critic.parameters()}
    assert model.gain != 1 and model.level != 0


def test_a_whole_new_model_is_trained_and_its_dropout_is_off_when_it_acts():
    agent = small_agent("DQN", model=Net())
    agent.policy.model = net = Net()
    net.trunk = nn.Sequential(nn.Linear(3, 4), nn.Dropout(0.9))
    agent.batch_evaluate(env_num=1, n_evaluator_episode=1)
    assert not net.trunk[1].training
    before = net.head.bias.clone()
    agent.policy.rebuild_optimizers()
    agent.train(64)
    agent.policy.target_model.update(1)
    assert not net.head.bias.equal(before) and agent.policy.target_model.module.head.bias.equal(net.head.bias)


@pytest.mark.parametrize("algorithm", ["SAC", "PPOF", "PG", "C51", "IQL", "MOPO"])
def test_rebuilding_keeps_all_that_was_learned(algorithm):
    agent = small_offline(algorithm) if algorithm in ("IQL", "MOPO") else small_agent(algorithm)
    agent.train(4 if algorithm in ("IQL", "MOPO") else 48)
    before = copy.deepcopy(agent.policy.state_dict())
    agent.policy.rebuild_optimizers()
    assert_same(agent.policy.state_dict(), before)


@pytest.mark.parametrize("rebuilds", [False, True])
def test_layers_cannot_change_during_a_call(rebuilds):
    agent = small_agent("DQN", model=(net := Net()))

    def deepen(row):
        if row["env_step"] == 32:
            EDITS["deeper head"](net)
            rebuilds and agent.policy.rebuild_optimizers()

    with pytest.raises(ValueError, match=r"rebuild_optimizers\(\)"):
        agent.train(160, n_iter_log_show=1, callbacks=[deepen])
    agent.policy.rebuild_optimizers()
    assert agent.train(16).env_step == 48


def test_a_cache_that_forward_registers_is_no_change_of_layers():
    class Caching(Net):
        def forward(self, x):
            self.register_buffer(f"rows_{len(x)}", torch.arange(len(x)), persistent=False)
            return super().forward(x)

    assert small_agent("DQN", model=Caching()).train(48, callbacks=[lambda row: None]).env_step == 48


def test_a_frozen_network_that_setup_makes_stays_frozen():
    policy = small_agent("PG", policy__learn__baseline=True).policy
    policy.baseline.requires_grad_(False)
    policy.rebuild_optimizers()
    assert not any(each.requires_grad for each in policy.baseline.parameters())


def test_a_network_that_setup_makes_is_not_silently_made_anew():
    policy = small_agent("PG", policy__learn__baseline=True).policy
    baseline = policy.baseline.append(nn.Linear(1, 1))
    with pytest.raises(ValueError, match="does not make baseline.2.weight"):
        policy.rebuild_optimizers()
    assert policy.baseline is baseline


def test_a_replaced_layer_keeps_its_own_learning_rate_and_popart_follows():
    cfg = {"policy__learn": {"learning_rate": 1e-3, "learning_rate_critic": 0.5, "value_norm": "popart"}}
    policy = small_agent("PPOF", **cfg).policy
    features = next(each for each in policy.model.critic[1].modules() if isinstance(each, nn.Linear)).in_features
    policy.model.critic_head = layer = nn.Linear(features, 1)
    policy.optimizer.lr *= 0.1
    policy.rebuild_optimizers()
    sizes = [each.numel() for each in policy.optimizer.parameters]
    rates = dict(zip(policy.optimizer.parameters, policy.optimizer.lr.split(sizes), strict=True))
    assert rates[layer.bias].item() == pytest.approx(0.05) and policy.optimizer.lr.min() == pytest.approx(1e-4)
    level = policy.value_scale.decode(layer.bias.detach())
    policy.value_scale.observe(torch.tensor([5.0, 9.0]))
    assert policy.value_scale.decode(layer.bias).item() == pytest.approx(level.item(), abs=1e-5)


def test_a_layer_may_be_frozen_between_the_loss_and_the_next():
    net = Net()
    adam = Adam(net.parameters(), 0.1)
    net.requires_grad_(False)
    adam.minimize(net(torch.ones(1, 3))["logit"].sum())
    assert not adam.parameters and net.head.bias.equal(Net().head.bias)


@pytest.mark.parametrize("algorithm", ["TD3", "PPOF"])
def test_a_replaced_head_of_our_models_learns_and_is_loaded(algorithm):
    agent = small_agent(algorithm)
    model = agent.policy.model
    model.actor_head = head = copy.deepcopy(model.actor_head)
    before = copy.deepcopy(head.state_dict())
    agent.policy.rebuild_optimizers()
    agent.train(64)
    assert not any(map(torch.equal, before.values(), head.state_dict().values()))
    assert weights(ding_like.load(agent.save("first.pth.tar"))).equal(weights(agent))

    model.actor[1] = copy.deepcopy(head)  # which leaves the old one under its other name
    nn.init.zeros_(next(model.actor[1].parameters()))
    agent.policy.rebuild_optimizers()
    with pytest.raises(ValueError, match="which are one in this model"):
        ding_like.load(agent.save("second.pth.tar"))


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_layer_trains():
    net = Net()
    net.trunk = torch.jit.script(net.trunk)
    before = net.trunk.bias.clone()
    small_agent("A2C", policy__model__encoder=net.trunk).train(64)
    assert not net.trunk.bias.equal(before)
