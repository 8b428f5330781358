"""A run's files stay where they belong, whatever an env does to the working directory, and so do its inputs."""

import os
from pathlib import Path

import pytest
from helpers import Counting, Noisy, small_agent, small_offline

import ding_like
from ding_like.data import load_dataset
from ding_like.offline import BMEval, Trainer
from ding_like.spec import PPOAgent

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.fixture
def simulator(scratch):
    """An env that goes to a folder of its own whenever it is made or steps. That folder must stay empty."""
    case = scratch.parent / "case"
    case.mkdir()

    class Simulator(Noisy):
        def __init__(self):
            super().__init__()
            os.chdir(case)

        def step(self, action):
            os.chdir(case)
            return super().step(action)

    yield Simulator
    assert not list(case.iterdir())


def interrupt(row):
    if row["train_iter"]:
        raise KeyboardInterrupt


def test_all_of_a_run_goes_to_the_folder_of_the_agents_making(simulator, scratch):
    agent = small_agent("DQN", simulator)
    agent.train(32, tensorboard=True)
    agent.best.deploy(enable_save_replay=True)
    assert agent.collect_data(n_sample=5) == scratch / "run/demo_data/demos.hdf5"
    assert agent.exp_name == "run" and agent.checkpoint_save_dir == str(scratch / "run/ckpt")
    assert {"ckpt", "tensorboard", "videos", "demo_data"} < set(os.listdir(scratch / "run"))
    os.chdir(scratch)
    assert agent.checkpoint_save_dir == os.path.join("run", "ckpt")
    assert ding_like.load("run", env=simulator).train(16).env_step == 48
    assert ding_like.load(scratch / "run").policy.counters.env_step == 48


def test_a_path_that_a_verb_is_given_counts_from_where_it_was_called(simulator, scratch):
    agent = small_agent("DQN", simulator)
    os.chdir(scratch)
    assert agent.collect_data(save_data_path="data", n_sample=5) == scratch / "data/demos.hdf5"
    os.chdir(scratch)
    agent.deploy(True, replay_save_path="films")
    assert sorted(os.listdir(scratch)) == ["data", "films"]


def test_an_offline_agent_and_a_trainer(simulator, scratch):
    small_agent("DQN").collect_data(save_data_path="data", n_sample=20)
    small_offline("BC", data="data", env=simulator).train(10)
    os.chdir(scratch)
    agent = ding_like.load("run", env=simulator)
    assert len(agent.dataset) == 20
    os.chdir(scratch)
    agent = small_offline("BC", data="data", env=simulator)
    os.chdir(scratch)
    judge = BMEval("results", agent, simulator, 1)
    os.chdir(scratch)
    config = {"model": {"model_name": "m", "m": {"train_schedule": ["agent", "q"]}}, "train": {"total_train_steps": 4}}
    Trainer(agent, "data", config, evaluator=judge).train()
    assert (scratch / "models/m/Q/q.pth").is_file() and (scratch / "results/results_reward.npy").is_file()


def test_a_definitions_logs(simulator, scratch):
    definition = PPOAgent(type="PPO", policy="MlpPolicy", save_location=Path("out"), n_steps=8, tensorboard_log="logs")
    model = definition.get_agent(Noisy())
    simulator()
    model.learn(8)
    assert sorted(os.listdir(scratch)) == ["logs", "out"]


@pytest.mark.parametrize("source", ["run/demo_data", "run/demo_data/demos.hdf5", "run/videos/a.pkl", "arrays"])
def test_demonstrations_in_the_runs_folder_stay(source, scratch):
    (teacher := small_agent("DQN")).train(16)
    file = teacher.collect_data(save_data_path=None if source == "arrays" else source, n_sample=20)
    demonstrations = load_dataset(file) if source == "arrays" else source
    with pytest.raises(KeyboardInterrupt):
        small_agent("DQN").train(64, demonstrations=demonstrations, n_iter_log_show=1, callbacks=[interrupt])
    (earlier,) = scratch.glob("run_*")
    assert file.is_file() and (earlier / "ckpt/final.pth.tar").is_file()
    assert small_agent("DQN").resume(demonstrations=demonstrations if source == "arrays" else None).env_step == 64


def test_an_offline_agents_dataset_and_first_weights_stay(scratch):
    (teacher := small_agent("DQN")).train(16)
    file = teacher.collect_data(n_sample=20)
    (student := small_offline("BC", "discrete", data="run/demo_data")).train(2)
    weights = student.save("run/ckpt/start.pth")
    ding_like.BCAgent(file, exp_name="run", policy_state_dict=weights, env=Noisy()).train(2)
    assert file.is_file() and weights.is_file() and len(list(scratch.glob("run_*/ckpt/final.pth.tar"))) == 2


@pytest.mark.parametrize("mover", ["collect_data", "another run"])
def test_a_run_finds_data_that_was_moved_aside_later(mover, scratch):
    (teacher := small_agent("DQN", exp_name="teacher")).train(16)
    teacher.collect_data(n_sample=20)
    small_offline("BC", "discrete", data="teacher/demo_data").train(2)
    teacher.collect_data(n_sample=30) if mover == "collect_data" else small_agent("DQN", exp_name="teacher").train(16)
    assert len(ding_like.load("run", env=Noisy()).dataset) == 20


def test_a_trainer_leaves_its_data_in_the_stage_that_it_replaces():
    def train(data):
        agent = small_offline("BC", "discrete", data=data, env=Counting())
        Trainer(agent, data, {"train": {"total_train_steps": 2}}).train()
        return agent

    first = train(small_agent("DQN", Counting()).collect_data(n_sample=20))
    train(file := first.collect_data(n_sample=30))
    assert file.is_file() and "agent_run" in file.parts
