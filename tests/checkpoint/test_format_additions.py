"""What release 0.2.0 added to the formats opens, whole, in every later one."""

import json
import shutil
from pathlib import Path

import pytest
from fixtures.make_additions import COLUMNS, compared, facts_of, runs, solved
from helpers import TESTS, rows

import ding_like
from ding_like.data import load_dataset


@pytest.fixture
def facts(no_curve):
    shutil.copytree(TESTS / "fixtures" / "v1_additions", ".", dirs_exist_ok=True)
    return json.loads(Path("facts.json").read_text())


def assert_as_stored(agent, stored):
    assert facts_of(agent) == {name: pytest.approx(values, rel=1e-4, abs=1e-6) for name, values in stored.items()}


@pytest.mark.parametrize("name", runs())
def test_a_run_that_broke_off(name, facts):
    agent = ding_like.load(name, **runs()[name][2])
    assert_as_stored(agent, facts[name])
    assert agent.resume().env_step == 80
    assert [row["env_step"] for row in rows(agent)][-3:] == [48, 64, 80]
    assert name == "memory" or len(agent.components.state.replay) >= 70  # less those whose n steps are not over


def test_an_agent_that_learned_from_a_table(facts):
    agent = ding_like.load("table.pth.tar", dataset=load_dataset("table.csv", columns=COLUMNS))
    assert_as_stored(agent, facts["table"])
    assert agent.act(dict.fromkeys("abcd", 0.3)) == ["left", "right"][facts["table"]["action"][0]]
    assert agent.train(2).train_iter == 6


def test_a_comparisons_finished_run_is_not_made_again(facts):
    run = compared()
    assert [run.score, run.seconds] == facts["compared"]


def test_a_solved_task_is_not_solved_again(facts):
    assert_as_stored(solved(), facts["solved"])
