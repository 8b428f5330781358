"""A checkpoint of version 1 reads as one of today. test_formats.py opens and resumes the stored samples."""

import copy
import math
import os
import shutil

import pytest
import torch
from helpers import TESTS, assert_same, small_agent, small_offline

import ding_like
from ding_like.agent.registry import registered
from ding_like.checkpoint.checkpoint import Checkpoint

FIXTURES = TESTS / "fixtures"
OLD_AGENT = FIXTURES / "v1" / "agent.pth.tar"
CHECKPOINTS = sorted([*FIXTURES.rglob("*.pth.tar"), *FIXTURES.rglob("agent*.pth")])

pytestmark = pytest.mark.usefixtures("no_curve")


def paths(tree, prefix=""):
    for key, value in tree.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from paths(value, f"{prefix}{key}.")


def test_every_sample_reads_with_all_of_todays_keys():
    """A key that is added to a schema needs an entry in the migrations."""
    assert len(CHECKPOINTS) > 15
    for path in CHECKPOINTS:
        content = Checkpoint(path).content
        assert set(registered()[content["algorithm"]].config_class.paths()) <= set(paths(content["cfg"])), path
        assert {"default_stop_value", "presets", "env_edits"} <= content["origin"].keys(), path
        assert content["format_version"] == 2


def test_opening_changes_neither_the_files_nor_the_users_dict():
    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    folder = shutil.copytree(FIXTURES / "v1" / "run", FIXTURES.cwd() / "run")
    before = files()
    ding_like.load("run").best.deploy()
    assert files() == before
    content = torch.load(folder / "ckpt" / "latest.pth.tar")
    keys = set(paths(content))
    ding_like.DQNAgent("CartPole-v1", policy_state_dict=content)
    assert set(paths(content)) == keys and content["format_version"] == 1


@pytest.mark.parametrize(
    ("algorithm", "env_id", "value", "preset", "uses_preset"),
    [
        ("DQN", "CartPole-v1", 475, None, True),
        ("DQN", "CartPole-v1", 475, False, False),
        ("DQN", "CartPole-v1", 300, None, None),
        ("SAC", "Pendulum-v1", -200, None, True),
        ("A2C", "Pendulum-v1", -200, None, None),  # its preset had -250
        ("SAC", "Pendulum-v1", -200, False, None),
        ("SAC", "Hopper-v5", 3800, None, False),  # the registered threshold, and not the preset's
        ("IQL", "CartPole-v1", math.inf, None, True),
        ("DQN", None, math.inf, None, True),
    ],
)
def test_a_stop_value_without_a_record_is_a_default_if_it_equals_one(algorithm, env_id, value, preset, uses_preset):
    content = torch.load(OLD_AGENT) | {"algorithm": algorithm}
    content["cfg"]["env"] |= {"env_id": env_id, "stop_value": value}
    content["cfg"]["preset"] = preset
    record = {"value": value, "without_eval_env": value, "uses_preset": uses_preset}
    assert Checkpoint(content).content["origin"]["default_stop_value"] == (None if uses_preset is None else record)


def test_moments_without_a_layout_need_the_same_frozen_layers():
    content = torch.load(OLD_AGENT)
    agent = ding_like.load(OLD_AGENT)
    assert_same(agent.policy.optimizer.mean, content["optimizer"]["mean"])
    model = copy.deepcopy(agent.policy.model)
    next(model.parameters()).requires_grad_(False)
    with pytest.raises(ValueError, match="Freeze the same layers"):
        ding_like.load(OLD_AGENT, model=model)


@pytest.mark.parametrize("part", ["rnd", "dynamics"])
def test_optimisers_inside_other_parts_need_no_layout_either(part):
    agent = small_agent("PPOF") if part == "rnd" else small_offline("MOPO")
    agent.train(16, reward_model="rnd") if part == "rnd" else agent.train(2)
    content = torch.load(agent.save("agent.pth.tar")) | {"format_version": 1}
    del content[part]["optimizer"]["layout"]
    torch.save(content, "agent.pth.tar")
    assert_same(ding_like.load("agent.pth.tar").policy.state_dict(), agent.policy.state_dict())


def test_the_first_columns_of_ppo_off_policy_are_converted():
    (agent := small_agent("PPOOffPolicy")).train(32)
    content = torch.load(agent.save("agent.pth.tar"))
    columns = content["replay"]["pieces"][0]["columns"]
    expected = dict(columns)
    columns["log_p"] = columns.pop("log_prob")
    for old, new in (("value", "raw_value"), ("target", "returns")):
        columns[old] = agent.policy.value_scale.encode(columns.pop(new))
    torch.save(content, "old.pth.tar")
    loaded = torch.load(ding_like.load("old.pth.tar").save("new.pth.tar"))
    torch.testing.assert_close(loaded["replay"]["pieces"][0]["columns"], expected)


def test_a_run_falls_back_to_a_previous_snapshot_beside_its_checkpoints(capsys):
    shutil.copytree(FIXTURES / "v1" / "run", "run")
    shutil.copy("run/ckpt/latest.pth.tar", "run/previous_snapshot.pth.tar")
    os.truncate("run/ckpt/latest.pth.tar", 100)
    assert ding_like.load("run").resume().env_step == 96
    assert "Falling back to the last whole snapshot" in capsys.readouterr().err
