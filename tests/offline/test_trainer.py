"""The staged Trainer, and those that it works with."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import OFFLINE_PAIRS, Counting, Noisy, assert_same, random_play, small_offline, weights
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

import ding_like
from ding_like.envs.spaces.column_names import ColumnNames
from ding_like.offline import BaseAgent, BaseEval, BaseTrainer, BMEval, LeaEnv, ReplayBuffer, Trainer, load_config
from ding_like.offline import load_dataset as load
from ding_like.offline.models.fitter import Fitter

pytestmark = pytest.mark.usefixtures("no_curve")

ALL = ["b", "d", "q", "vae_s", "agent"]
PREFIXES = ["behavior/b", "dynamics/prob/d", "Q/q", "vae_s/vae_s", "agent/agent/seed1/agent"]
AGENT = "models/m/agent/agent/seed1/agent"


def config(schedule=("agent",), hyper_params=None, app=None, **train):
    model = {"model_name": "m", "m": {"train_schedule": list(schedule), "hyper_params": hyper_params or {}}}
    train = {"total_train_steps": 20, "summary_freq": 5, "eval_freq": 10} | train
    for stage in ("q", "vae_s", "dynamics"):
        train[stage] = {"hidden_size_list": [8]} | train.get(stage, {})
    return load_config({"model": model, "train": train}, app_config=app)


@pytest.fixture
def data():
    return load(random_play(env := Noisy(action_space="continuous"), 60), env=env)


def logged(prefix, name):
    return [event.step for event in EventAccumulator(f"{prefix}_train_log").Reload().Scalars(name)]


class Mine(BaseAgent):
    def __init__(self, data):
        super().__init__(ReplayBuffer.from_dataset(data), 8)
        self.policy = nn.Sequential(nn.Linear(3, 1), nn.Tanh())
        self.optimizer = torch.optim.Adam(self.policy.parameters())
        self.test_policies, self.calls = {"main": self.policy}, []

    def update(self, batch):
        self.optimizer.zero_grad()
        (loss := (self.policy(batch["s1"]) - batch["a1"]).square().mean()).backward()
        self.optimizer.step()
        self.calls.append("step")
        return {"loss": loss}


class Steps(BaseEval):
    def __init__(self, fail_at=None):
        self.steps, self.fail_at = [], fail_at

    def eval(self, step):
        if step == self.fail_at:
            raise KeyError("in the evaluator")
        self.steps.append(step)
        return {"score": step}


@pytest.fixture
def fitted(monkeypatch):
    """The steps that each kind of model has taken."""
    steps, fit = {}, Fitter.fit

    def counted(self, n=None):
        steps[type(self).__name__] = steps.get(type(self).__name__, 0) + (n or 0)
        return fit(self, n)

    monkeypatch.setattr(Fitter, "fit", counted)
    return steps


def test_the_base_is_abstract_and_check_ckpt_knows_a_trained_model():
    with pytest.raises(TypeError, match="abstract"):
        BaseTrainer(None, None, None, {})
    writer, log = Trainer.check_ckpt("deep/er/b")
    writer.close()
    assert type(writer).__name__ == "SummaryWriter" and log == "deep/er/b_train_log" and Path(log).is_dir()
    Path("deep/er/b.pth").touch()
    assert Trainer.check_ckpt("deep/er/b") == (None, log)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "kind"), OFFLINE_PAIRS)
def test_all_stages_with_our_agents(algorithm, kind, fitted):
    def run():
        agent, env = small_offline(algorithm, kind), Noisy(action_space=kind)
        judge = BMEval("results", agent, env, 2)
        Trainer(agent, ReplayBuffer.from_dataset(agent.dataset), config(ALL, q={"steps": 7}), evaluator=judge).train()
        return agent

    first, expected = run(), {"BehaviourModel": 20, "Dynamics": 20, "FittedQ": 7, "StateVAE": 20}
    assert fitted == expected and first.global_step == 20
    assert all(Path(f"models/m/{prefix}.pth").is_file() for prefix in PREFIXES)
    assert logged("models/m/Q/q", "data_value") == [5, 7] and logged(AGENT, "eval/main-unfamiliarity") == [10, 20]
    assert np.load("results/results_reward.npy")[:, 0].tolist() == [10, 20]
    obs = first.dataset.obs
    assert ding_like.load(f"{AGENT}_policy.pth").act(obs[0]) == first.act(obs[0])
    second = run()
    assert fitted == expected and second.global_step == 20
    assert_same(weights(second), weights(first))
    assert (second.models["vae_s"](obs) == first.models["vae_s"](obs)).all()
    assert (second.models["b"](obs) == first.models["b"](obs)).all()


def test_only_what_has_changed_is_trained_again_and_nothing_is_lost(data, fitted):
    Trainer(Mine(data), data, config(ALL)).train()
    earlier = Path("models/m/Q/q.pth").read_bytes()
    fitted.clear()
    Trainer(agent := Mine(data), data, config(ALL, q={"discount": 0.5}, print_freq=3, seed=1)).train()
    assert fitted == {"FittedQ": 20} and len(agent.calls) == 20  # which may have used that model
    assert [path.read_bytes() for path in Path("models/m/Q").glob("q_2*/q.pth")] == [earlier]
    fitted.clear()
    (buffer := ReplayBuffer.from_dataset(data)).data["reward"][3] += 1
    with pytest.raises(ValueError, match="'data' has changed"):
        Trainer(agent, buffer, config()).train()
    Trainer(agent := Mine(data), buffer, config(ALL)).train()
    assert len(fitted) == 4 and len(agent.calls) == 20


@pytest.mark.parametrize("make", [Mine, lambda data: small_offline("IQL", data=data)])
def test_the_agent_goes_on_after_an_error_and_with_a_larger_budget(make, data):
    with pytest.raises(KeyError, match="in the evaluator"):
        Trainer(make(data), data, config(save_freq=10, total_train_steps=30), evaluator=Steps(20)).train()
    for budget, evaluated in ((30, [20, 30]), (43, [40, 43])):
        agent, judge = make(data), Steps()
        Trainer(agent, data, config(save_freq=10, total_train_steps=budget), evaluator=judge).train()
        assert (agent.global_step, judge.steps) == (budget, evaluated)
    assert logged(AGENT, "eval/score") == [10, 20, 30, 40, 43]


@pytest.mark.slow
@pytest.mark.parametrize(("stage", "prefix"), list(zip(ALL, PREFIXES[:4], strict=False)))
def test_an_interrupted_model_resumes_to_the_same_weights(stage, prefix, data, fitted, monkeypatch):
    def run(folder):
        agent = small_offline("BC", data=data, policy__compile=False)
        Trainer(agent, data, config([stage], total_train_steps=200, summary_freq=100, model_dir=folder)).train()
        return torch.load(f"{folder}/m/{prefix}.pth")["state"]

    whole, fit = run("whole"), Fitter.fit
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Fitter, "fit", lambda self, n: os.kill(os.getpid(), signal.SIGINT) or fit(self, n))
        run("broken")
    assert not Path(f"broken/m/{prefix}.pth").exists()
    assert_same(run("broken"), whole)
    assert sum(fitted.values()) == 400


def test_a_save_that_breaks_off_leaves_the_earlier_one(data):
    class Torn(Mine):
        def save(self, prefix):
            super().save(prefix)
            if self.global_step == 20:
                Path(f"{prefix}.pth").write_bytes(b"half")
                raise OSError("No space left")

    with pytest.raises(OSError, match="No space"):
        Trainer(Torn(data), data, config(save_freq=10)).train()
    Torn.save = Mine.save
    Trainer(agent := Torn(data), data, config(save_freq=10)).train()
    assert (len(agent.calls), agent.global_step) == (10, 20)


def test_an_agents_own_methods_are_used(data):
    class Own(Mine):
        def train_q_step(self, step):
            self.calls.append(step)
            return {"loss": 1}

        def write_q_train_summary(self, writer, step, info):
            writer.add_scalar("own", info["loss"], step)

        def save_q_model(self, prefix):
            Path(f"{prefix}.pth").write_text("own")

        def restore_q_model(self, prefix):
            self.calls.append(Path(f"{prefix}.pth").read_text())

    for calls in ([*range(7), "own", "step"], ["own"]):
        Trainer(agent := Own(data), data, config(["q", "agent"], q={"steps": 7}, agent={"steps": 1})).train()
        assert agent.calls == calls
    assert logged("models/m/Q/q", "own") == [5, 7]


@pytest.mark.parametrize("stage", ["q", "agent"])
def test_weights_that_have_lost_their_record_are_not_taken(stage, data):
    Trainer(Mine(data), data, config([stage], total_train_steps=2)).train()
    (record,) = Path("models").rglob("*.json")
    record.unlink()
    with pytest.raises(ValueError, match=f"lacks {record.name}"):
        Trainer(Mine(data), data, config([stage], total_train_steps=2)).train()


def test_a_file_that_the_user_has_put_there_for_their_own_agent_is_loaded(data):
    (earlier := Mine(data)).global_step = 20
    earlier.save(AGENT)
    Trainer(agent := Mine(data), data, config()).train()
    assert agent.calls == [] and agent.policy[0].weight.equal(earlier.policy[0].weight)


def with_an_ensemble(data):
    agent = Mine(data)
    agent.critics = [(critic := torch.nn.Linear(1, 1), torch.optim.SGD(critic.parameters(), 0.1)) for _ in "ab"]
    agent.duals = {"alpha": torch.randn(1, requires_grad=True), "last_batch": torch.zeros(3)}
    return agent


def test_what_learns_in_a_list_or_a_dict_is_saved_too(data):
    earlier, later = with_an_ensemble(data), with_an_ensemble(data)
    earlier.critics[1][1].param_groups[0]["lr"], later.duals["last_batch"] = 0.5, torch.ones(2)
    earlier.save(AGENT)
    later.restore(AGENT)
    assert later.critics[1][0].weight.equal(earlier.critics[1][0].weight)
    assert later.critics[1][1].param_groups[0]["lr"] == 0.5
    assert later.duals["alpha"].equal(earlier.duals["alpha"]) and later.duals["last_batch"].tolist() == [1, 1]


def test_a_file_without_the_ensemble_opens_and_says_so(data, capsys):
    (earlier := Mine(data)).save(AGENT)
    (later := with_an_ensemble(data)).restore(AGENT)
    assert later.policy[0].weight.equal(earlier.policy[0].weight)
    assert "lacks 'critics[0][0]'" in capsys.readouterr().err


def test_faults_of_an_agent_are_named(data):
    agent = Mine(data)
    agent.policy[0].bias.data[:] = torch.nan
    with pytest.raises(FloatingPointError, match="loss is NaN"):
        Trainer(agent, data, config()).train()
    assert not Path(f"{AGENT}.pth").exists()
    (agent := Mine(data)).train_step = lambda: None
    with pytest.raises(RuntimeError, match="must add 1 to global_step"):
        Trainer(agent, data, config()).train()


def test_a_second_trainer_is_refused(data):
    class Rival(BaseEval):
        def eval(self, step):
            Trainer(Mine(data), data, config()).train()

    with pytest.raises(RuntimeError, match="Another Trainer"):
        Trainer(Mine(data), data, config(), evaluator=Rival()).train()


def test_the_behaviour_model_starts_the_actor_and_not_the_critics(data):
    agent = small_offline("TD3BC", data=data)
    critic = [p.clone() for p in agent.policy.model.critic.parameters()]
    frozen = {"learning_rate_actor": 1e-12, "learning_rate_critic": 1e-12}
    before = agent.test_policies["main"](data.obs)
    Trainer(agent, data, config(["b", "agent"], frozen, behavior={"steps": 150})).train()
    after = agent.test_policies["main"](data.obs)
    assert after == pytest.approx(agent.models["b"](data.obs), abs=1e-5)
    assert np.square(after - data.action).mean() < 0.5 * np.square(before - data.action).mean()
    torch.testing.assert_close(list(agent.policy.model.critic.parameters()), critic)


def test_mopo_uses_the_learned_env_and_the_apps_rules(data):
    seen = []
    app = SimpleNamespace(reward_fn=lambda before, s, a, s2: seen.append(len(s)) or s[:, 0])
    settings, agent = config(["d", "agent"], app=app, dynamics={"members": 3, "elites": 2}), small_offline("MOPO")
    Trainer(agent, data, settings, env := LeaEnv(settings)).train()
    assert env.d_num == 2 and 8 in seen
    assert_same(agent.policy.dynamics.state_dict(), env.dynamics.state_dict())


def test_shared_keys_reach_the_models_and_our_agent(data):
    shared = {"batch_size": 4, "discount": 0.5, "update_rate": 0.3, "test_data_ratio": 0.25, "device": "cpu"}
    settings = config(ALL, {"expectile": 0.9, "nstep": 2}, **shared, q_ckpt_name="x", vae_s_ckpt_dir="v/w", seed=3)
    settings.model_config.eval.n_eval_episodes = 3
    Trainer(agent := small_offline("IQL"), data, settings).train()
    policy, q = agent.cfg.policy, agent.models["q"].cfg
    assert (policy.learn.batch_size, policy.learn.discount_factor, policy.learn.target_theta) == (4, 0.5, 0.3)
    assert (policy.learn.expectile, policy.nstep, policy.device, agent.cfg.env.n_evaluator_episode) == (
        0.9,
        2,
        "cpu",
        3,
    )
    assert (q.batch_size, q.discount, q.update_rate, agent.models["d"].dynamics.cfg.holdout) == (4, 0.5, 0.3, 0.25)
    assert all(map(os.path.isfile, ["models/m/Q/x.pth", "v/w.pth", "models/m/agent/agent/seed3/agent.pth"]))
    with pytest.raises(ValueError, match="nearest key is 'policy.learn.expectile'"):
        Trainer(small_offline("IQL"), data, config(hyper_params={"expectil": 0.9}))


def test_wandb_gets_the_stages(data):
    Trainer(Mine(data), data, config(["q", "agent"], wandb={"mode": "offline", "project": "staged"})).train()
    (log,) = Path("models").glob("wandb/offline-run-*/*.wandb")
    assert all(word in log.read_bytes() for word in (b"staged", b"q/q_loss", b"agent/loss"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_json5_file_with_overrides(encoding):
    text = "{\r\n  // größe\r\n  train: {seed: 4, total_train_steps: 1e3, model_dir: 'größe',},\r\n}"
    Path("c.json5").write_bytes(text.encode(encoding))
    train = load_config("c.json5", {"train.seed": 5}).model_config.train
    assert (train.seed, train.total_train_steps, train.model_dir, train.summary_freq) == (5, 1000, "größe", 100)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{train: {sead: 1}}", "nearest key is 'train.seed'"),
        ("{train: {seed: 1, seed: 2}}", "Duplicate key"),
        ("{train: ", "not valid JSON5"),
        ("", "not valid JSON5"),
        ("[1]", "not list"),
        ("[" * 5000, "not valid JSON5"),
        (" " * 200_000, "larger than"),
        ("{train: {save_freq: 0}}", "train.save_freq"),
        ("{model: {model_name: 'iq', iql: {}}}", "must be one of the sections: iql"),
        ("{model: {model_name: '../up'}}", "model.model_name"),
        ("{model: {model_name: 'a', a: {train_schedule: ['x']}}}", "'b', 'd', 'q', 'vae_s' or 'agent'"),
    ],
    ids=range(11),
)
def test_a_bad_config_says_why(text, message):
    Path("c.json5").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_config("c.json5")


def test_a_config_of_attributes_serves_too(data):
    tree = {"model_config": {"train": {"total_train_steps": 3}}, "app_config": None}
    Trainer(agent := Mine(data), data, json.loads(json.dumps(tree), object_hook=lambda d: SimpleNamespace(**d))).train()
    assert agent.global_step == 3 and Path("models/mine/agent/agent/seed1/agent_policy.pth").is_file()


def test_the_buffer_wraps_without_losing_a_row():
    buffer, column = ReplayBuffer(1, 1, max_size=5), np.arange(4.0)
    buffer.add_transitions(column, -column, column + 1, -column - 1, column, column == 3)
    for value in (4, 5):
        buffer.add(
            state=[value], action=torch.tensor([-value]), next_state=[value + 1], next_action=[0], reward=value, done=0
        )
    assert (buffer.size, buffer.capacity, buffer.data["s1"][:, 0].tolist()) == (5, 5, [5, 1, 2, 3, 4])
    batch = buffer.sample_batch(200)
    assert list(batch) == ["s1", "a1", "s2", "a2", "reward", "cost", "done", "dsc"]
    assert set(batch["reward"].tolist()) == {1, 2, 3, 4, 5} and batch["dsc"].equal((batch["reward"] != 3).float())
    assert buffer.get_batch_indices(buffer.shuffle_indices)["a1"].sum() == -15
    assert buffer.to_dataset().reward.tolist() == [1, 2, 3, 4, 5]
    with pytest.raises(ValueError, match=r"action has rows of shape \(2,\)"):
        buffer.add([0], [0, 0], [0], [0], 0, 0)


def test_a_buffer_keeps_ends_and_cuts_apart():
    data = load(random_play(Counting(3), 8), env=Counting())
    buffer = ReplayBuffer.from_dataset(data)
    assert buffer.data["done"].tolist() == [0, 0, 1, 0, 0, 1, 0, 0]
    assert buffer.data["a2"][:, 0].tolist() == data.action[[1, 2, 2, 4, 5, 5, 7, 7]].tolist()
    back = buffer.to_dataset()
    assert back.truncated.tolist() == data.truncated.tolist() and back.action.tolist() == data.action.tolist()


def test_a_buffer_keeps_costs_and_names_and_asks_what_done_means():
    arrays = random_play(Counting(3), 6)
    data = replace(load(arrays), costs={"cost": np.arange(6)}, column_names=ColumnNames(["x"], ["u"], {}))
    buffer = ReplayBuffer.from_dataset(data)
    assert buffer.data["cost"].tolist() == [*range(6)] and buffer.to_dataset().column_names == data.column_names
    arrays["done"] = arrays.pop("terminated") | arrays.pop("truncated")
    with pytest.raises(ValueError, match="only 'done'.*time_limit=3"):
        ReplayBuffer.from_dataset(arrays)


def test_real_scores_and_their_file():
    agent = BaseAgent()
    agent.test_policies = {"main": lambda obs: np.zeros(len(obs), int)}
    for steps in ([1, 2], [3], [2]):
        judge = BMEval("out", agent, Counting(reward=2), 3, True, -10, 30)
        scores = [judge.eval(step) for step in steps]
        judge.save_eval_results()
    assert scores == [{"main-episode_mean_score": 10, "main-episode_mean_score_norm": 50}]
    tables = [np.load(path).tolist() for path in sorted(Path("out").iterdir())]
    assert tables == [[[1, 10, 50], [2, 10, 50]], [[1, 10, 50], [2, 10, 50], [3, 10, 50]]]


def test_a_rule_that_changes_on_one_step_of_many_is_another():
    data, judge = random_play(Noisy(action_space="continuous"), 600), Steps()
    for penalty in (0, 1000):
        app = {
            "reward_fn": lambda before, s, a, s2, penalty=penalty: s[:, 0] - penalty * (s[:, 0] == data["obs"][1, 0])
        }
        Trainer(small_offline("MOPO", data=data), data, config(app=app, total_train_steps=10), evaluator=judge).train()
    assert judge.steps == [10, 10]


def test_mopos_rules_are_neither_lost_nor_mistaken(data):
    def run(sign, steps=20):
        app = {"reward_fn": lambda before, s, a, s2: sign * s[:, 0]}
        Trainer(agent := small_offline("MOPO"), data, config(app=app, total_train_steps=steps), evaluator=judge).train()
        return agent

    judge = Steps()
    run(1), run(1), run(1, 30)
    assert judge.steps == [10, 20, 30]
    assert run(-1).cfg.policy.dynamics.steps == 4 and judge.steps[3:] == [10, 20]
    with pytest.raises(ValueError, match="Run that Trainer"):
        ding_like.load(f"{AGENT}_run", dataset=data).train(5)


def test_tensors_of_an_agent_are_saved(data):
    first, second = Mine(data), Mine(data)
    first.log_alpha, second.log_alpha = nn.Parameter(torch.ones(())), nn.Parameter(torch.zeros(()))
    first.save("a"), second.restore("a")
    assert second.log_alpha == 1
