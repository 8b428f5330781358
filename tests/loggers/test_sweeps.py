"""train(wandb_sweep=True), in the environment that wandb's agent makes."""

from pathlib import Path

import pytest
from helpers import assert_same, run_python, small_agent, small_offline, weights
from wandb.sdk.lib.config_util import save_config_file_from_dict

import ding_like
from ding_like.config import ConfigError

pytestmark = pytest.mark.usefixtures("no_curve")


@pytest.fixture
def sweep(monkeypatch):
    def start(parameters):
        path = "wandb/sweep-s7/config-r9.yaml"
        save_config_file_from_dict(path, {key: {"value": value} for key, value in parameters.items()})
        for name, value in {"SWEEP_ID": "s7", "RUN_ID": "r9", "SWEEP_PARAM_PATH": path, "PROJECT": "p"}.items():
            monkeypatch.setenv(f"WANDB_{name}", value)

    return start


def test_it_trains_as_if_the_parameters_had_been_the_cfg(sweep):
    sweep({"policy.model.encoder_hidden_size_list": [5], "policy": {"learn": {"learning_rate": 1e-5}}, "seed": 3})
    swept = small_agent("DQN", seed=1, policy__learn__learning_rate=0.1)
    swept.cfg.policy.nstep = 2
    swept.train(64, wandb_sweep=True)
    changes = {"policy__model__encoder_hidden_size_list": [5], "policy__learn__learning_rate": 1e-5, "policy__nstep": 2}
    (direct := small_agent("DQN", seed=3, **changes)).train(64)
    assert_same(weights(swept), weights(direct))
    assert swept.exp_name == "s7-r9" and ding_like.load("s7-r9").cfg.policy.learn.learning_rate == 1e-5


def test_flat_keys_the_env_and_parameters_of_the_script(sweep, capsys):
    sweep({"n_sample": 32, "env.env_id": "Acrobot-v1", "gravity": 3, "env.max_eval_steps": 5})
    agent = small_agent("PPOF", "CartPole-v1")
    assert agent.train(1, wandb_sweep=True).env_step == 32 and agent.cfg.policy.model.obs_shape == 6
    assert "['gravity']" in capsys.readouterr().err


def test_an_offline_agent(sweep):
    sweep({"policy.model.actor_head_hidden_size": 7})
    (agent := small_offline("IQL")).train(2, wandb_sweep=True)
    assert 7 in next(agent.policy.model.actor.parameters()).shape and Path("s7-r9/ckpt").is_dir()


def test_a_trained_agent_keeps_its_weights(sweep):
    (agent := small_agent("DQN")).train(32)
    sweep({"policy.model.encoder_hidden_size_list": [5]})
    with pytest.raises(ConfigError, match="cannot be changed any more"):
        agent.train(32, wandb_sweep=True)
    sweep({"policy.learn.learning_rate": 0.5})
    assert agent.train(32, wandb_sweep=True).env_step == 64 and agent.policy.optimizer.lr == 0.5


@pytest.mark.parametrize("key", ["policy.learn.learning_rat", "learning_rate"])
def test_a_parameter_that_would_do_nothing_is_refused(sweep, key):
    sweep({key: 0.1})
    with pytest.raises(ConfigError, match="nearest .*'policy.learn.learning_rate'"):
        small_agent("DQN").train(16, wandb_sweep=True)


@pytest.mark.slow
def test_wandb_records_the_run_under_the_sweep(sweep, tmp_path):
    sweep({"policy.learn.learning_rate": 0.125})
    script = """
import helpers, wandb
agent = helpers.small_agent("DQN", helpers.Counting())
show = lambda row: print(wandb.run.sweep_id, wandb.run.id, wandb.run.config["policy"]["learn"]["learning_rate"])
agent.train(32, wandb_sweep=True, callbacks=[show])
"""
    homes = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "CACHE", "DATA")}
    printed = run_python(script, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", **homes).stdout
    assert printed.splitlines()[-1] == "s7 r9 0.125" and list(Path("s7-r9/wandb").glob("offline-run-*-r9"))
