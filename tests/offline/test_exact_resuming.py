"""Offline training that breaks off, at any point, ends with the weights of an unbroken run."""

import os
import shutil
import signal
from pathlib import Path

import pytest
import torch
from helpers import Noisy, assert_same, random_play, small_offline, weights
from torch import nn

from ding_like.offline import BaseAgent, ReplayBuffer, Trainer, load_dataset
from ding_like.offline.d2c.stage_files import StageFiles

pytestmark = pytest.mark.usefixtures("no_curve")

PREFIXES = {"b": "behavior/b", "d": "dynamics/prob/d", "q": "Q/q", "vae_s": "vae_s/vae_s"}


class Killed(BaseException):
    pass


class Cloning(BaseAgent):
    """It has a stage of its own too, and both draw from torch's global generator."""

    def __init__(self, data):
        super().__init__(ReplayBuffer.from_dataset(data), 8)
        torch.manual_seed(0)
        self.policy = nn.Linear(3, 1)
        self.optimizer = torch.optim.Adam(self.policy.parameters())
        self.test_policies = {"main": self.policy}

    def update(self, batch):
        self.optimizer.zero_grad()
        (self.policy(batch["s1"]) - batch["a1"]).square().mean().backward()
        self.optimizer.step()

    def train_behavior_step(self):
        self.update(self.train_data.sample_batch(4))

    def write_b_train_summary(self, writer, step, info):
        pass

    def save_behavior_model(self, prefix):
        self.save(prefix)

    def restore_behavior_model(self, prefix):
        self.restore(prefix)


@pytest.fixture
def data():
    return load_dataset(random_play(env := Noisy(action_space="continuous"), 60), env=env)


def train(agent, data, folder, schedule, **settings):
    model = {"model_name": "m", "m": {"train_schedule": schedule}}
    Trainer(agent, data, {"model": model, "train": {"model_dir": folder, **settings}}).train()
    return agent


def kill_after_each_save(monkeypatch, run):
    """Call ``run`` until it ends, and give its result with the number of times that it was killed."""
    commit, kills = StageFiles.commit, 0

    def commit_and_die(*arguments, **options):
        commit(*arguments, **options)
        raise Killed

    monkeypatch.setattr(StageFiles, "commit", commit_and_die)
    while True:
        try:
            return run(), kills
        except Killed:
            kills += 1


@pytest.mark.slow
@pytest.mark.parametrize("stage", PREFIXES)
@pytest.mark.parametrize("compile", [False, "auto"])
def test_a_model_that_is_saved_within_a_round_and_after_compiling(stage, compile, data, monkeypatch):
    def run(folder):
        agent = small_offline("BC", data=data, policy__compile=compile)
        tiny = {"hidden_size_list": [8]}
        sizes = {"batch_size": 8, "q": tiny, "vae_s": tiny, "dynamics": tiny | {"members": 2, "elites": 1}}
        train(agent, data, folder, [stage], total_train_steps=280, save_freq=110, **sizes)
        return torch.load(f"{folder}/m/{PREFIXES[stage]}.pth")["state"]

    whole = run("whole")
    resumed, kills = kill_after_each_save(monkeypatch, lambda: run("broken"))
    assert kills == 3
    assert_same(resumed, whole)


def test_an_agent_of_the_users_draws_the_same_batches(data, monkeypatch):
    def run(folder, **settings):
        return train(Cloning(data), data, folder, ["b", "agent"], total_train_steps=9, save_freq=4, **settings)

    whole = run("whole").policy.weight
    other_seed = run("whole", seed=2).policy.weight  # which shares the finished stage, and not its generators
    resumed, kills = kill_after_each_save(monkeypatch, lambda: run("broken"))
    assert kills == 6 and resumed.policy.weight.equal(whole) and not other_seed.equal(whole)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "compile", "steps"),
    [("TD3BC", "auto", 500), ("IQL", True, 80), ("MOPO", True, 80), ("MOPO", False, 80)],
)
def test_an_offline_agent(algorithm, compile, steps):
    def agent(name):
        cfg = {"policy__model": {"actor_head_hidden_size": 8, "critic_head_hidden_size": 8}}
        cfg["policy__eval__evaluator__eval_freq"] = steps // 4
        if algorithm == "MOPO":
            cfg |= {"policy__rollout__every": 7, "policy__dynamics__hidden_size_list": [8]}
        return small_offline(algorithm, exp_name=name, policy__compile=compile, **cfg)

    def interrupt(row):
        if row["train_iter"] == steps - 50:
            os.kill(os.getpid(), signal.SIGINT)

    (whole := agent("whole")).train(steps, n_iter_log_show=10)
    with pytest.raises(KeyboardInterrupt):
        agent("broken").train(steps, n_iter_log_show=10, callbacks=[interrupt])
    (resumed := agent("broken")).resume()
    assert_same(resumed.policy.state_dict(), whole.policy.state_dict())


def test_mopo_from_a_snapshot_before_its_first_step():
    def copy(row):
        if not Path("copy").exists():
            shutil.copytree("run", "copy")

    (whole := small_offline("MOPO")).train(5, callbacks=[copy])
    (resumed := small_offline("MOPO", exp_name="copy")).resume()
    assert_same(resumed.policy.state_dict(), whole.policy.state_dict())


def test_what_a_kill_leaves_behind_is_cleared_away(data, monkeypatch):
    def run():
        train(small_offline("BC", data=data), data, "models", ["q"], total_train_steps=8, save_freq=4)

    def die_at_the_end(path, remove=shutil.rmtree):
        if Path("models/m/Q/q.pth").exists():
            raise Killed
        remove(path)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(shutil, "rmtree", die_at_the_end)
        run()
    assert {"q_partial.pth", "q_previous"} < set(os.listdir("models/m/Q"))
    run()
    assert set(os.listdir("models/m/Q")) - {"q.lock"} == {"q.pth", "q.json", "q_train_log"}


@pytest.mark.parametrize("damaged", ["Q/q_partial.pth", "agent/agent/seed1/agent_run/**/*.pth.tar"])
def test_a_trainer_falls_back_from_a_damaged_file(damaged, data, monkeypatch, capsys):
    def run(folder):
        agent = small_offline("BC", data=data)
        return train(agent, data, folder, ["q" if "Q" in damaged else "agent"], total_train_steps=8, save_freq=4)

    whole, commit = run("whole"), StageFiles.commit

    def commit_and_die(*arguments, **options):
        commit(*arguments, **options)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(StageFiles, "commit", commit_and_die)
        run("broken")
    for path in Path("broken/m").glob(damaged):
        path.write_bytes(path.read_bytes()[:-50])
    resumed = run("broken")
    said = capsys.readouterr().err
    if "Q" in damaged:
        assert "trained anew" in said
        assert_same(resumed.models["q"].state_dict(), whole.models["q"].state_dict())
    else:
        assert "Falling back to the stage's own file" in said and resumed.global_step == 8
        assert weights(resumed).isfinite().all()


def test_a_finished_model_with_nan_weights_is_refused(data):
    def run():
        train(small_offline("BC", data=data), data, "models", ["d"], total_train_steps=2)

    run()
    content = torch.load(path := "models/m/dynamics/prob/d.pth")
    content["state"]["best"]["weights.0"][0, 0, 0] = torch.nan
    torch.save(content, path)
    with pytest.raises(ValueError, match=r"d.pth is damaged: 'best.weights.0' holds NaN.*Move it away"):
        run()
