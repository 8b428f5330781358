"""A run that breaks off goes on where it was."""

import os
import random
import shutil
from pathlib import Path

import gymnasium as gym
import helpers
import numpy as np
import pytest
import torch
from helpers import ALGORITHMS, Counting, Noisy, assert_same, rows, training_state, weights

import ding_like
from ding_like.data.batch import Batch

pytestmark = pytest.mark.usefixtures("no_curve")


def small_agent(algorithm, env=None, **options):
    """With tiny networks, since these runs spend their time on writing and reading them."""
    sizes = {"encoder_hidden_size_list": [8], "actor_head_hidden_size": 8, "critic_head_hidden_size": 8}
    keys = set(ding_like.supported_algo[algorithm].config_class.paths())
    if algorithm in helpers.CONTINUOUS_ONLY:
        del sizes["encoder_hidden_size_list"]
    tiny = {f"policy__model__{key}": size for key, size in sizes.items() if f"policy.model.{key}" in keys}
    return helpers.small_agent(algorithm, env, **options if "model" in options else tiny | options)


def break_at(step, error=KeyboardInterrupt):
    def callback(row):
        if row["env_step"] >= step:
            raise error

    return callback


def broken(agent, at=48, step=96, **options):
    with pytest.raises(KeyboardInterrupt):
        agent.train(step, n_iter_log_show=1, callbacks=[break_at(at)], **options)
    return agent


def pixels():
    space = gym.spaces.Box(0, 255, (8, 8), np.uint8)
    return gym.wrappers.TransformObservation(Noisy(), lambda x: np.resize(abs(x) * 50, (8, 8)).astype("u1"), space)


SCHEDULED = {"policy__learn__lr_scheduler": [20, 0.1]}
RICH = {**SCHEDULED, "policy__priority": True, "policy__nstep": 3}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_saving_and_loading_between_two_calls_changes_nothing(algorithm):
    """All then draw the same batches, so any state that was lost shows in the weights."""
    agent = small_agent(algorithm, **SCHEDULED if algorithm in ("A2C", "PG", "PPOF", "PPOOffPolicy") else RICH)
    options = {"reward_model": "rnd"} if algorithm == "PPOF" else {}
    agent.train(240, save_seconds=1e-9, **options)  # more than the buffer holds
    stored = agent.save("agent.pth.tar"), shutil.copytree("run", "copy")
    before = weights(agent)
    agent.train(48, **options)
    for path, exp_name in zip(stored, ("new", "copy"), strict=True):
        loaded = ding_like.load(path, env=agent.env)
        loaded.exp_name = exp_name
        loaded.train(48, **options)
        assert_same(training_state(loaded), training_state(agent))
    assert not weights(agent).equal(before)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_resume_finishes_the_call_with_one_row_for_each_step(algorithm):
    whole = small_agent(algorithm, exp_name="whole")
    expected = whole.train(96, n_iter_log_show=1)
    agent = broken(small_agent(algorithm))
    loaded = ding_like.load("run", env=agent.env)
    assert_same(loaded.policy.state_dict(), agent.policy.state_dict())
    result = loaded.resume()
    assert (result.env_step, result.train_iter) == (expected.env_step, expected.train_iter)
    assert [row["env_step"] for row in rows(loaded)] == [row["env_step"] for row in rows(whole)]
    assert (np.diff([row["seconds"] for row in rows(loaded)]) >= 0).all()
    assert result.best_eval_value == torch.load("run/ckpt/eval.pth.tar")["eval_value"]
    assert sorted(os.listdir()) == ["run", "whole"]


def test_resume_takes_an_edited_number_of_envs():
    agent = broken(small_agent("DQN"), step=200)
    agent.cfg.env.collector_env_num = 5
    agent.resume()
    steps = [row["env_step"] for row in rows(agent)]
    assert steps[2] - steps[1] != steps[-1] - steps[-2] and not np.any(np.diff(steps[-4:]) % 5)


def test_with_no_episode_in_flight_a_resumed_run_is_the_unbroken_one():
    """PG plays whole episodes. Its exploration and shuffling show the policy's generator, and dropout torch's."""

    def agent(name):
        torch.manual_seed(0)
        model = ding_like.model.PG(3, 2)
        model.encoder = torch.nn.Sequential(model.encoder, torch.nn.Dropout(0.5))
        return small_agent("PG", exp_name=name, model=model)

    draws = {"whole": {}, "run": {}}

    def draw(name):
        return lambda row: draws[name].update({row["env_step"]: (random.random(), np.random.rand())})

    (whole := agent("whole")).train(96, n_iter_log_show=1, callbacks=[draw("whole")])
    with pytest.raises(KeyboardInterrupt):
        agent("run").train(96, n_iter_log_show=1, callbacks=[break_at(45), draw("run")])
    (again := agent("run")).resume(callbacks=[draw("run")])
    assert_same(training_state(again), training_state(whole))
    assert draws["run"] == draws["whole"]
    assert [row.get("train_return") for row in rows(again)] == [row.get("train_return") for row in rows(whole)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_the_replay_files_always_give_back_the_buffer(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("ding_like.checkpoint.replay_files._SMALL_FILE", int(rng.choice([0, 2000])))
    monkeypatch.setattr("ding_like.data.replay.ring._PIECE_BYTES", int(rng.choice([500, 10**6])))
    cfg = {**RICH, "policy__other__replay_buffer__replay_buffer_size": int(rng.integers(20, 150))}
    cfg["policy__learn__update_per_collect"] = 1
    if images := seed % 2:
        cfg |= {"env__frame_stack": 3, "policy__model__encoder_hidden_size_list": [2, 2, 2, 4]}
    agent = small_agent("DQN", pixels() if images else Noisy(length=11), **cfg)
    for _ in range(3):
        agent.train(int(rng.integers(16, 200)), save_seconds=float(rng.choice([1e-9, 1e9])))
    loaded = ding_like.load("run", env=agent.env)
    loaded.resume()
    assert_same(training_state(loaded), training_state(agent))
    stored = [torch.load(path)["columns"] for path in Path("run/ckpt/replay").glob("rows_*")]
    assert sum(len(columns["obs"]) for columns in stored) <= 3 * agent.components.state.replay.capacity


def test_a_snapshot_writes_only_new_rows(monkeypatch):
    monkeypatch.setattr("ding_like.checkpoint.replay_files._SMALL_FILE", 0)
    small_agent("DQN", policy__nstep=1).train(160)
    before = set(Path("run/ckpt/replay").iterdir())
    ding_like.load("run", env=Noisy()).train(16)
    (new,) = set(Path("run/ckpt/replay").iterdir()) - before
    assert len(torch.load(new)["columns"]["obs"]) == 16 and all(path.exists() for path in before)


def test_episodes_in_flight_are_cut_as_truncated():
    cfg = {"policy__nstep": 3, "policy__discount_factor": 0.5, "env__collector_env_num": 1, "env__max_eval_steps": 3}
    broken(small_agent("DQN", Counting(100), **cfg), at=32, step=64)
    (agent := ding_like.load("run", env=Counting(100))).resume()
    batch = agent.components.state.replay.gather(Batch(index=torch.tensor([29, 30, 31, 32])))
    assert batch.obs.flatten().tolist() == [29, 30, 31, 0] and batch.next_obs.flatten().tolist() == [32, 32, 32, 3]
    assert batch.discount.tolist() == [0.125, 0.25, 0.5, 0.125]


def crash(agent, at, **options):
    """Leaves the folder as `kill -9` would at that step."""

    def copy(row):
        if row["env_step"] == at:
            shutil.copytree("run", "crashed")

    agent.train(160, n_iter_log_show=1, callbacks=[copy], **options)
    return ding_like.load("crashed", env=agent.env)


@pytest.mark.parametrize("verb", ["resume", "train"])
def test_what_came_after_the_snapshot_is_done_again(verb, monkeypatch):
    monkeypatch.setattr("ding_like.training.store._SHARE_OF_TIME", 0)
    loaded = crash(small_agent("DQN"), 96, n_iter_save_ckpt=1)
    assert loaded.policy.counters.env_step == 0 and len(rows(loaded)) > 5
    with open("crashed/metrics.csv", "a") as table:
        table.write("96,24,1.")
    Path("crashed/ckpt/.torn.part").touch()
    loaded.resume() if verb == "resume" else loaded.train(16)
    assert [row["env_step"] for row in rows(loaded)] == list(range(0, 161 if verb == "resume" else 17, 16))
    assert sorted(os.listdir()) == ["crashed", "run"] and not list(Path("crashed").rglob("*.part"))
    assert verb == "resume" or not list(Path("crashed/ckpt").glob("iteration_*"))


@pytest.mark.parametrize("by", ["time", "iteration"])
def test_snapshots_are_taken_by(by, monkeypatch):
    monkeypatch.setattr("ding_like.training.store._SHARE_OF_TIME", 1e9)
    options = {"save_seconds": 1e-9} if by == "time" else {"n_iter_save_ckpt": 8}
    assert crash(small_agent("DQN"), 96, **options).policy.counters.env_step == (80 if by == "time" else 64)


def test_snapshots_change_no_result():
    agents = [small_agent("SAC", exp_name=name, **RICH) for name in "ab"]
    agents[0].train(96), agents[1].train(96, save_seconds=1e-9)
    assert_same(*map(training_state, agents))


def test_a_best_that_a_crash_kept_from_its_file_is_written():
    loaded = crash(small_agent("DQN"), 0)
    os.remove("crashed/ckpt/eval.pth.tar")
    loaded.resume(callbacks=[lambda row: shutil.copy("crashed/ckpt/eval.pth.tar", f"best_{row['env_step']}")])
    assert torch.load("best_16")["eval_value"] == pytest.approx(rows(loaded)[0]["eval_return"])


def test_reading_best_does_not_cost_the_latest_state():
    agent = broken(small_agent("DQN"))
    shutil.copytree("run", "copy")
    latest = weights(agent)
    assert not weights(agent.best).equal(latest)
    (plain := ding_like.load("copy", env=agent.env)).resume(), agent.resume()
    assert_same(training_state(agent), training_state(plain))


def test_an_evaluation_that_was_broken_off_is_made_up_for():
    class Failing(Counting):
        fails = False

        def step(self, action):
            if Failing.fails:
                raise OSError("the simulator is gone")
            return super().step(action)

    agent = small_agent("DQN", Counting(), policy__eval__evaluator__eval_freq=8)
    agent = ding_like.DQNAgent(env=Counting(), eval_env=Failing, cfg=agent.cfg)
    with pytest.raises(OSError, match="simulator"):
        agent.train(64, callbacks=[lambda row: setattr(Failing, "fails", True)])
    Failing.fails = False
    agent.resume()
    assert [row["env_step"] for row in rows(agent) if "eval_return" in row] == [0, 32, 64]


def test_patience_and_seconds_count_across_the_break():
    agent = small_agent("DQN", Counting(), policy__eval__evaluator__eval_freq=1)
    broken(agent, at=32, step=10_000, patience=3)
    assert agent.resume().env_step == 48
    broken(agent, at=64, step=10_000, max_seconds=1000)
    content = torch.load("run/ckpt/latest.pth.tar")
    content["snapshot"]["progress"]["seconds"] = 1000
    torch.save(content, "run/ckpt/latest.pth.tar")
    assert agent.resume().env_step == 80


def test_a_finished_run_has_nothing_left_to_do():
    result, table = small_agent("DQN", "CartPole-v1").train(32), Path("run/metrics.csv").read_bytes()
    assert ding_like.load("run").resume() == result and Path("run/metrics.csv").read_bytes() == table


def test_what_cannot_be_resumed_is_refused(scratch):
    with pytest.raises(FileNotFoundError, match="nothing to resume"):
        small_agent("DQN").resume()
    assert not list(scratch.iterdir())
    broken(small_agent("DQN"))
    with pytest.raises(ValueError, match="'seed' = 0, unlike this agent"):
        small_agent("DQN", seed=1).resume()
    with pytest.raises(ValueError, match="checkpoint of DQN, not of SQL"):
        small_agent("SQL").resume()
    loaded = ding_like.load("run", env=Noisy())
    loaded.cfg.policy.other.replay_buffer.replay_buffer_size = 50
    with pytest.raises(ValueError, match="replay_buffer_size' = 200"):
        loaded.resume()
    loaded.cfg.policy.other.replay_buffer.replay_buffer_size, loaded.cfg.policy.learn.learning_rate = 200, 0.125
    assert loaded.resume().env_step == 96 and loaded.policy.optimizer.lr == 0.125


def test_a_damaged_replay_is_named_and_a_deleted_one_is_refilled(capsys):
    broken(small_agent("DQN"))
    (file,) = Path("run/ckpt/replay").iterdir()
    file.write_bytes(file.read_bytes()[:-100])
    agent = ding_like.load("run", env=Noisy())
    with pytest.raises(ValueError, match="replay buffer is damaged.*delete"):
        agent.resume()
    shutil.rmtree(file.parent)
    assert agent.resume().env_step == 96 and len(agent.components.state.replay) == 48
    assert "empty replay buffer" in capsys.readouterr().err


def test_a_table_that_a_spreadsheet_saved_goes_on():
    agent, table = broken(small_agent("DQN")), Path("run/metrics.csv")
    text = table.read_text()
    table.write_text(text.replace(",", ";"))
    with pytest.raises(ValueError, match="metrics.csv is not the comma-separated table"):
        agent.resume()
    table.write_bytes(text.strip().replace("\n", "\r\n").encode("utf-8-sig"))
    agent.resume()
    assert [row["env_step"] for row in rows(agent)] == list(range(0, 97, 16))


def test_a_file_without_the_replay_is_smaller():
    (agent := small_agent("DQN", policy__other__replay_buffer__replay_buffer_size=10**6)).train(64)
    small, whole = (agent.save(str(replay), replay=replay).stat().st_size for replay in (False, True))
    assert small + 64 * 24 < whole < small + 20_000


@pytest.mark.parametrize("name", ["my run", "ALE/Pong-v5", "größe 学习 [1]"])
def test_any_name_serves_as_a_folder(name):
    broken(small_agent("DQN", Counting(), exp_name=name), tensorboard=True)
    agent = ding_like.load(name, env=Counting())
    assert agent.resume().env_step == 96
    agent.best.deploy(enable_save_replay=True), agent.collect_data(n_episode=1)
    assert len(ding_like.data.load_dataset(f"{name}/demo_data")) == 5 and Path(name, "videos/seed_0.mp4").is_file()
