"""Algorithms from outside: a changed loss, and examples/own_algorithm.py as a wholly new one."""

import json
import shutil
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import Noisy, assert_same, random_play, rows, run_python, small_agent, small_cfg, training_state, weights

import ding_like
from ding_like.config import Presets
from ding_like.experiments import compare, tune
from ding_like.learn import Adam, TargetNetwork
from ding_like.model import DQN
from ding_like.offline import BCPolicy
from ding_like.policy import DiscreteSACPolicy, DQNPolicy, PPOFPolicy, SACPolicy, TD3Policy

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_algorithm.py"
SMALL = small_cfg("DQN")

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.fixture
def example(monkeypatch):
    shutil.copy(EXAMPLE, ".")
    monkeypatch.syspath_prepend(Path.cwd())
    import own_algorithm

    yield own_algorithm
    del sys.modules["own_algorithm"]


class ShrinkingPolicy(DQNPolicy):
    """Regresses every Q-value on a level of the cfg's."""

    schema = DQNPolicy.schema.with_keys({"learn.level": 3.0})

    def update(self, batch):
        loss = (self.model(batch.obs)["logit"] - self.cfg.learn.level).square().mean()
        self.optimizer.minimize(loss)
        return {"misfit": loss, "seven": 7}


class ShrinkingAgent(ding_like.DQNAgent):
    policy_class = ShrinkingPolicy


def shrinking(**dotted):
    return ShrinkingAgent(env=Noisy(), exp_name="run", cfg=small_cfg("DQN", **dotted))


def test_a_changed_loss_is_learned_and_its_scalars_are_logged():
    agent = shrinking(policy__learn__level=-2, policy__learn__learning_rate=0.01)
    agent.train(400)
    assert agent.policy.model(torch.zeros(1, 3))["logit"][0].tolist() == pytest.approx([-2, -2], abs=0.3)
    assert rows(agent)[-1]["seven"] == 7 and rows(agent)[-1]["misfit"] > 0 and "total_loss" not in rows(agent)[-1]


def test_an_own_key_is_checked_and_stays_out_of_our_schema():
    with pytest.raises(ValueError, match="policy.learn.level"):
        shrinking(policy__learn__level="high")
    with pytest.raises(ValueError, match="Unknown cfg key 'policy.learn.level'"):
        small_agent("DQN", policy__learn__level=1)


def test_loading_refuses_without_the_agent_and_works_with_it():
    agent = shrinking(policy__learn__level=5)
    agent.train(48)
    with pytest.raises(ValueError, match=r"ShrinkingPolicy.*load\(path, agent=ShrinkingAgent\)"):
        ding_like.load("run")
    with pytest.raises(ValueError, match="which DQNAgent does not have"):
        ding_like.load("run", agent=ding_like.DQNAgent)
    with pytest.raises(ValueError, match="The run's policy is .*ShrinkingPolicy"):
        small_agent("DQN").resume()
    loaded = ding_like.load("run", agent=ShrinkingAgent)
    assert type(loaded.policy) is ShrinkingPolicy and loaded.cfg.policy.learn.level == 5
    assert_same(loaded.policy.state_dict(), agent.policy.state_dict())
    ding_like.register(ShrinkingAgent)
    assert type(ding_like.load("run")) is ShrinkingAgent


def test_a_checkpoint_cannot_choose_what_is_imported():
    Path("planted.py").write_text("open('imported', 'w')")
    content = torch.load(shrinking().save("agent.pth"))
    content["origin"] |= {"policy_class": "planted.Policy", "agent_class": "planted.Agent"}
    torch.save(content, "agent.pth")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ValueError, match="planted.Policy"):
        patch.syspath_prepend(Path.cwd())
        ding_like.load("agent.pth")
    assert not Path("imported").exists()


def test_on_policy_and_offline_losses_can_be_changed_too():
    class CountingPPO(PPOFPolicy):
        def update(self, batch):
            return super().update(batch) | {"rows": len(batch.action)}

    class CountingBC(BCPolicy):
        def update(self, batch):
            return super().update(batch) | {"rows": len(batch.action)}

    class Online(ding_like.PPOF):
        policy_class = CountingPPO

    class Offline(ding_like.BCAgent):
        policy_class = CountingBC

    online = Online(env=Noisy(), cfg=small_cfg("PPOF"))
    offline = Offline(random_play(Noisy(), 40), env=Noisy(), cfg={"policy.learn.batch_size": 8})
    for agent in (online, offline):
        agent.train(16)
        assert rows(agent)[-1]["rows"] == 8
        assert type(ding_like.load(agent.exp_name, agent=type(agent)).policy) is type(agent.policy)


def test_own_presets_apply_by_env():
    class Tuned(ShrinkingAgent):
        presets = Presets(general={"policy.learn.level": 1}, envs={"CartPole-v1": {"policy.learn.level": 2}})

    assert [Tuned(env_id).cfg.policy.learn.level for env_id in ("Acrobot-v1", "CartPole-v1")] == [1, 2]


def test_a_preset_goes_by_what_a_policy_declares_and_not_by_whose_it_is():
    def networks(policy):
        agent = type("Own", (ding_like.SACAgent,), {"policy_class": policy})
        return agent(env=Noisy(action_space=gym.spaces.Box(-1, 1, (3,)))).cfg.policy.model

    class Renamed(SACPolicy):
        pass

    class Changed(SACPolicy):
        def update(self, batch):
            return super().update(batch)

    class Suited(Changed):
        takes_preset_networks = True

    class Mixin:
        def setup(self):
            super().setup()

    class Mixed(Mixin, Suited):
        pass

    assert networks(Renamed) == networks(Suited) == networks(SACPolicy) != networks(Changed) == networks(Mixed)


def test_a_name_of_ours_cannot_be_taken():
    class Impostor(ShrinkingAgent):
        algorithm = "dqn"

    with pytest.raises(ValueError, match="which is DQNAgent"):
        ding_like.register(Impostor)


@pytest.mark.parametrize(
    ("returned", "message"),
    [(None, "must return a dict"), ({"q": torch.zeros(3)}, "A metric is one number"), ({"seconds": 1}, "seconds")],
)
def test_unfit_metrics_are_refused(returned, message, monkeypatch):
    monkeypatch.setattr(ShrinkingPolicy, "update", lambda self, batch: returned)
    with pytest.raises(ValueError, match=message):
        shrinking().train(48)


def agent_with(parent, base, **members):
    """A small agent whose policy is ``parent``'s with further members."""
    policy = type("Own", (parent,), members)
    agent = type("OwnAgent", (ding_like.supported_algo[base],), {"policy_class": policy})
    kind = "continuous" if base == "TD3" else "discrete"
    return lambda **dotted: agent(env=Noisy(action_space=kind), cfg=small_cfg(base, **dotted))


def with_setup(extra):
    return agent_with(TD3Policy, "TD3", setup=lambda self: (TD3Policy.setup(self), extra(self)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_setup(lambda self: setattr(self, "sums", {"loss": torch.zeros(())})), "no checkpoint would hold"),
        (with_setup(lambda self: setattr(self, "whole", Adam(self.model.parameters(), 0.1))), "share a weight"),
        (agent_with(TD3Policy, "TD3", explore=lambda self, obs, *_: obs[:, 0]), r"must give shape \[B, 1\]"),
        (agent_with(TD3Policy, "TD3", explore=lambda self, obs, *_: obs[:, :1] * 0 + 2), r"actions in \[-1, 1\]"),
        (lambda: agent_with(PPOFPolicy, "PPOF", update=lambda *_: {})(policy__learn__target_kl=1), "'approx_kl'"),
        (lambda: DQNPolicy.schema.with_keys({"policy.learn.level": 1}), "write 'learn.level'"),
    ],
)
def test_a_newcomers_slips_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make().train(48)


def test_a_periodic_target_in_a_module_list_moves():
    def setup(self):
        DQNPolicy.setup(self)
        self.targets = torch.nn.ModuleList([TargetNetwork(self.model, self.optimizer)])

    def update(self, batch):
        self.targets[0].update(1, every=2)
        return DQNPolicy.update(self, batch)

    agent = agent_with(DQNPolicy, "DQN", setup=setup, update=update)()
    agent.train(48)
    loaded = ding_like.load(agent.exp_name, agent=type(agent))
    assert_same(loaded.policy.targets[0].state_dict(), agent.policy.model.state_dict())


def test_only_the_discrete_policy_may_have_further_keys():
    class Discrete(DiscreteSACPolicy):
        schema = SACPolicy.schema.with_keys({"learn.level": 2})

    class Either(ding_like.SACAgent):
        discrete_policy_class = Discrete

    assert [Either(env_id).policy.cfg.learn.level for env_id in ("CartPole-v1", "Pendulum-v1")] == [2, 2]


def test_a_schedule_on_the_counters_keeps_running(monkeypatch, capsys):
    monkeypatch.setattr("ding_like.learn.learner.UPDATES_BEFORE_COMPILING", 4)
    agent = agent_with(DQNPolicy, "DQN", update=lambda self, batch: {"seen": self.counters.env_step})()
    agent.train(96, n_iter_log_show=4)
    assert rows(agent)[-1]["seen"] == 96 and "reads counters.env_step" in capsys.readouterr().err


@pytest.mark.slow
def test_a_branch_of_the_users_keeps_the_actors_delay():
    make = agent_with(TD3Policy, "TD3", branch=property(lambda self: self.counters.train_iter < 1000))
    agents = [make(policy__learn__actor_update_freq=5, policy__compile=each) for each in (False, True)]
    for agent in agents:
        agent.train(96)
    torch.testing.assert_close(*(agent.policy.actor_optimizer.debias for agent in agents))


def test_the_example_is_short_and_uses_public_names_only():
    lines = EXAMPLE.read_text().splitlines()
    assert len(lines) < 100
    for _, module, _, *names in (line.replace(",", "").split() for line in lines if line.startswith("from ding_like")):
        assert set(names) <= set(sys.modules[module].__all__) and module.count(".") == 1


def test_the_examples_loss_by_hand(example):
    cfg = {"model": {"obs_shape": 1, "action_shape": 1, "num_quantiles": 2}}
    policy = example.QRDQNPolicy(cfg)
    for model, quantiles in ((policy.model, [0.0, 4]), (policy.target_model.module, [1.0, 5])):
        *_, weight, bias = model.parameters()
        weight.detach().zero_()
        bias.detach().copy_(torch.tensor(quantiles))
    one = torch.ones(1)
    batch = ding_like.data.Batch(
        obs=one[None], next_obs=one[None], action=one.long() - 1, reward=0 * one, discount=one / 2
    )
    # The targets are 0.5 and 2.5, so the errors are 0.5 and 2.5 at the level 0.25, and -3.5 and -1.5 at 0.75.
    expected = 0.25 * (0.125 + 2) / 2 + 0.25 * (3 + 1) / 2
    assert policy.update(batch)["total_loss"].item() == pytest.approx(expected)


def test_the_example_resumes_and_has_every_verb(example):
    def interrupt(row):
        if row["env_step"] >= 64:
            raise KeyboardInterrupt

    cfg = small_cfg("DQN", policy__model__num_quantiles=5, policy__priority=True)
    agent = example.QRDQNAgent("CartPole-v1", exp_name="run", cfg=cfg)
    with pytest.raises(KeyboardInterrupt):
        agent.train(160, n_iter_log_show=4, callbacks=[interrupt])
    loaded = ding_like.load("run")
    assert type(loaded) is example.QRDQNAgent and loaded.cfg.policy.model.num_quantiles == 5
    assert loaded.resume().env_step == 160 == loaded.components.state.replay.written
    assert_same(training_state(ding_like.load(loaded.save("agent.pth"))), training_state(loaded))
    assert loaded.best.batch_evaluate().eval_value >= 8 and loaded.deploy().eval_value >= 8
    loaded.collect_data(save_data_path="demos", n_sample=10)
    assert len(ding_like.data.load_dataset("demos")) == 10


@pytest.mark.slow
def test_the_example_compiles_to_the_same_maths_and_exports(example):
    agents = [example.QRDQNAgent(env=Noisy(), cfg=small_cfg("DQN", policy__compile=each)) for each in (False, True)]
    for agent in agents:
        agent.train(64)
    torch.testing.assert_close(*map(weights, agents), atol=1e-4, rtol=0)
    obs = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    exported = torch.export.load(agent.export("policy.pt2")).module()
    assert exported(torch.from_numpy(obs)).tolist() == [agent.act(row) for row in obs]


@pytest.mark.slow
def test_compare_and_tune_take_own_agents_and_a_function_that_makes_a_model(example):
    def narrow(cfg):
        return DQN(cfg.obs_shape, cfg.action_shape, [5])

    class Local(example.QRDQNAgent):  # pickled by value, unlike its policy
        algorithm = "Local"

    agents = {"by name": "qrdqn", "changed loss": (ShrinkingAgent, None, narrow), "local": Local}
    results = compare(agents, "CartPole-v1", 1, cfg=SMALL, step=48, episodes=2, workers=1)
    assert [run.error for run in results.runs] == [None] * 3
    assert type(ding_like.load(results.runs[0].folder)) is example.QRDQNAgent
    loaded = ding_like.load(results.runs[1].folder, agent=ShrinkingAgent, model=narrow)
    assert loaded.policy.model.encoder.init.out_features == 5

    options = {"step": 48, "cfg": SMALL, "space": {"policy.learn.level": [1.0, 2.0]}, "check_seeds": 1, "episodes": 1}
    tuned = tune(ShrinkingAgent, "CartPole-v1", 2, model=narrow, workers=1, **options)
    assert "policy.learn.level" in tuned.study.trials[1].params
    assert ding_like.load(tuned.check.runs[0].folder, agent=ShrinkingAgent, model=narrow).policy.counters.train_iter
    with pytest.raises(TypeError, match="a function that makes one"):
        compare("DQN", "CartPole-v1", model=DQN(4, 2))


@pytest.mark.slow
def test_the_command_line_takes_a_module_of_agents():
    shutil.copy(EXAMPLE, ".")
    script = """
from ding_like.cli import main
own = ["--agent-module", "own_algorithm.py", "--json"]
for words in (
    ["train", "qrdqn", "CartPole-v1", "--step", "64", "--exp-name", "run", "--set", "policy.model.num_quantiles=3"],
    ["evaluate", "run", "--episodes", "2"],
    ["export", "run", "-o", "policy.pt2"],
    ["list"],
):
    main(words + own, standalone_mode=False)
"""
    trained, evaluated, _, listed = map(json.loads, run_python(script).stdout.splitlines())
    assert trained["env_step"] == 64 and evaluated["eval_value"] >= 8 and Path("policy.pt2").is_file()
    assert "QRDQN" in [agent["name"] for agent in listed["agents"]]
    without = (
        "from ding_like.cli import main\ntry:\n    main(['evaluate', 'run'])\nexcept SystemExit as e:\n    print(e)"
    )
    refused = run_python(without)
    assert refused.stdout == "2\n" and "--agent-module" in refused.stderr
