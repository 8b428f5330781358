"""Files that a release stored open, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from fixtures.make import answers, compared, staged
from helpers import TESTS, assert_same, rows, training_state

import ding_like
from ding_like.checkpoint.checkpoint import FORMAT_VERSION
from ding_like.data import load_dataset
from ding_like.spec import Model

FIXTURES = TESTS / "fixtures"


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def facts(request, no_curve):
    shutil.copytree(FIXTURES / f"v{request.param}", ".", dirs_exist_ok=True)
    return json.loads(Path("facts.json").read_text())


def test_a_checkpoint(facts):
    agent = ding_like.load("agent.pth.tar")
    assert [agent.act(obs) for obs in facts["obs"]] == facts["actions"]
    assert agent.policy.optimizer.values.sum().item() == pytest.approx(facts["weights"], rel=1e-5)
    assert agent.components.state.replay.columns.obs.sum().item() == pytest.approx(facts["replay_obs"], rel=1e-5)


def test_a_run_that_broke_off(facts):
    shutil.copytree("run", "copy")
    from_file, from_folder = ding_like.load("agent.pth.tar"), ding_like.load("copy")
    from_file.exp_name = "new"
    from_file.train(16), from_folder.train(16)
    assert_same(training_state(from_folder), training_state(from_file))
    agent = ding_like.load("run")
    assert agent.resume().env_step == 96 and agent.best.deploy().eval_value > 0
    assert [row["env_step"] for row in rows(agent)] == list(range(0, 97, 16))


def test_a_model_from_a_definition(facts):
    model = Model.load("defined", "CartPole-v1")
    assert model.agent.policy.optimizer.values.sum().item() == pytest.approx(facts["defined"], rel=1e-5)
    assert model.definition.learning_rate == "lin_1e-3"
    assert model.learn(8, reset_num_timesteps=False).num_timesteps == 16


def test_a_comparisons_finished_run_is_not_made_again(facts):
    run = compared()
    assert [run.score, run.seconds] == facts["compared"]


def test_a_dataset(facts):
    data = load_dataset("demos.hdf5")
    assert (len(data), data.env_id, data.action_space.n, data.reward.sum()) == (12, "CartPole-v1", 2, 12)
    assert data.obs.sum() == pytest.approx(facts["dataset_obs"], rel=1e-5)


def test_a_trainers_stages(facts, capsys):
    agent, trainer = staged()
    trainer.train()
    said = capsys.readouterr().err
    assert said.count("already trained") == 4 and "has had its 4 steps" in said
    assert answers(agent) == pytest.approx(facts["staged"], rel=1e-4, abs=1e-6)
