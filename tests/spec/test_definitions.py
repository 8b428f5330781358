"""Definitions as classes and as files."""

import json
import logging
import multiprocessing
import re
from pathlib import Path

import gymnasium as gym
import jsonschema
import pytest
from helpers import SHARED_DATA
from pydantic import ValidationError
from small_definitions import define

from ding_like import spec
from ding_like.spec import SACAgent, load_definition

pytestmark = pytest.mark.usefixtures("no_curve")

STAMP = r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d"
SHARED = SHARED_DATA / "definitions"


def test_the_defaults():
    expected = {"learning_rate": 1e-3, "buffer_size": 10**6, "learning_starts": 100, "batch_size": 64, "tau": 0.005}
    expected |= {"gamma": 0.99, "optimize_memory_usage": False, "ent_coef": "auto", "target_update_interval": 1}
    expected |= {"target_entropy": "auto", "use_sde": False, "sde_sample_freq": -1, "use_sde_at_warmup": False}
    expected |= {"seed": None, "device": "auto", "policy": "MlpPolicy", "policy_kwargs": {}, "tensorboard_log": None}
    assert define().get_additional_kwargs() == expected | {"train_freq": 1, "gradient_steps": 1}
    assert define().agent_type == "SAC" and define().get_additional_kwargs(tau=1)["tau"] == 1
    kwargs = define(use_custom_feature_extractor="resnet18").get_additional_kwargs()["policy_kwargs"]
    assert kwargs["features_extractor_kwargs"]["network_type"] == "resnet18" and kwargs["features_extractor_class"]
    with pytest.raises(ValidationError, match="less than or equal to 1"):
        define().gamma = 2


def test_the_save_location(monkeypatch):
    monkeypatch.delenv("SLURM_CLUSTER_NAME", raising=False)
    path = define(save_location="a {x} größe/{}").save_location
    assert path.is_dir() and path.is_absolute() and path.parent.name == "a {x} größe" and re.fullmatch(STAMP, path.name)
    for key, value in {"CLUSTER_NAME": "c", "JOB_ID": "7", "ARRAY_JOB_ID": "6", "ARRAY_TASK_ID": "2"}.items():
        monkeypatch.setenv(f"SLURM_{key}", value)
    assert re.fullmatch(f"{STAMP}_7", SACAgent.convert_to_pathlib_add_datetime("{}").name)
    monkeypatch.setenv("SLURM_ARRAY_TASK_COUNT", "3")
    assert re.search(f"/6/2_{STAMP}$", str(define(save_location="{}").save_location))


def test_loggers_and_names(caplog):
    class Outer(SACAgent):
        inner: list

    outer = Outer(type="SAC", policy="MlpPolicy", save_location="out", inner=[[define()]], sde_sample_freq=4)
    outer.set_logger_name_recursively("mine")
    assert outer.inner[0][0].get_logger() is logging.getLogger("mine")
    assert define(logger_name="a_multiprocessing").get_logger() is multiprocessing.get_logger()
    define(logger_name="mine", sde_sample_freq=4).get_agent("Pendulum-v1")
    assert ("mine", logging.WARNING, "sde_sample_freq has no effect without use_sde.") in caplog.record_tuples
    assert define().get_next_tensorboard_experiment_name() is None
    assert re.fullmatch(f"tb_{STAMP}", define(tensorboard_log="tb").get_next_tensorboard_experiment_name())


FILES = {
    "a.json": '{"type": "SAC", "policy": "MlpPolicy", "buffer_size": 1e4,\n'
    '"learning_rate": 2e-3, "save_location": "größe"}',
    "b.hjson": "# a study\n{\nsave_location: größe\nenvironment: {}\nagent: {\ntype: SAC\npolicy: MlpPolicy\n"
    "buffer_size: 1e4, // few\nlearning_rate: 2e-3,\n}\n}",
    "c.YML": "save_location: größe\nagent:\n  type: SAC  # soft\n  policy: MlpPolicy\n"
    "  buffer_size: 1e4\n  learning_rate: 2e-3\n",
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")])
def test_files_as_people_save_them(name, encoding, newline):
    Path(name).write_text(FILES[name], encoding, newline=newline)
    assert load_definition(name) == define(buffer_size=10_000, learning_rate=0.002, save_location="größe")
    assert load_definition(name, Path("other")).save_location == Path("other").resolve()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"type": "sac"}, "'agent.type' must be one of SAC, PPO, A2C, DDPG, DQN"),
        ({"policy": "Mlp"}, "'agent.policy': .*'MlpPolicy', 'CnnPolicy' or 'MultiInputPolicy'"),
        ({"gama": 1}, "'agent.gama' is not a field of SACAgent. Did you mean 'gamma'"),
        ({"ent_coef": "auto_0"}, "'agent.ent_coef': give 'auto', "),
        ({"learning_rate": "fast"}, "'agent.learning_rate': .*'lin_<number>'"),
        ({"buffer_size": 1.5}, "'agent.buffer_size': .*integer"),
        ({"batch_size": True}, "'agent.batch_size': give a number"),
        ({"gradient_steps": 0}, "'agent.gradient_steps': give -1"),
        ({"device": "gpu"}, "'agent.device': give 'auto', 'cpu'"),
        ({"policy_kwargs": {"clip_mean": 1}}, "'clip_mean' is not supported; give net_arch"),
        ({"policy_kwargs": {"activation_fn": "os.system"}}, "activation_fn.*one of ReLU, Tanh"),
        ({"policy_kwargs": {"net_arch": {"pi": [4], "vf": [4]}}}, "net_arch.qf' is missing"),
    ],
)
def test_an_error_names_the_file_the_field_and_what_is_allowed(fields, message):
    Path("d.json").write_text(json.dumps({"agent": {"type": "SAC", "policy": "MlpPolicy", **fields}}))
    with pytest.raises(ValueError, match=f"d.json: .*{message}"):
        load_definition("d.json")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", '{"type": "SAC", "type": "PPO"}', "given twice"),
        ("a.yaml", "type: SAC\ntype: PPO", "duplicate key"),
        ("a.yaml", "type: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a.json", '{"type": "SAC"', "not valid JSON"),
        ("a.json", '{"type": "SAC"}', "'policy' is missing. Give one of MlpPolicy"),
        ("a.json", "", "expected an agent's fields"),
        ("a.json", "[" * 9999, "not valid JSON"),
        ("a.json", " " * 1_000_001, "larger than"),
    ],
    ids=range(8),
)
def test_files_that_are_no_definition(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(ValueError, match=message):
        load_definition(name)


def test_the_json_schema():
    validator = jsonschema.Draft202012Validator(json.loads(json.dumps(schema := spec.json_schema())))
    validator.check_schema(schema)
    good = {"type": "SAC", "policy": "MlpPolicy", "learning_rate": "lin_1e-3", "policy_kwargs": {"net_arch": [4]}}
    assert all(map(validator.is_valid, [good, {"agent": good, "environment": {}}, {"type": "DQN", "path": "a"}]))
    for bad in (
        {"gamma": 2},
        {"n_steps": 4},
        {"ent_coef": "some"},
        {"policy_kwargs": {"other": 1}},
        {"buffer_size": 0},
    ):
        assert not validator.is_valid(good | bad) and not validator.is_valid({"agent": good | bad})


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(SHARED.glob("[rz]*.json")), ids=lambda path: path.stem)
def test_real_definitions_load_and_train(path):
    jsonschema.validate(json.loads(path.read_bytes()), spec.json_schema())
    definition = load_definition(path)
    assert definition.save_location.parent == Path("runs").resolve()
    env = (
        path.stem.removeprefix("zoo_sac_")
        if "zoo" in path.stem
        else "CartPole-v1"
        if "dqn" in path.stem
        else "Pendulum-v1"
    )
    model = definition.get_agent(gym.make(env)).learn(getattr(definition, "learning_starts", 0) + 8)
    assert model.agent.policy.counters.train_iter > 0
