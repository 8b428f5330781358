import io
import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import rows, run_python, small_agent

from ding_like.loggers.wandb import wandb_wanted


@pytest.mark.slow
def test_without_a_login_wandb_is_not_even_imported():
    done = run_python("""
import sys, helpers
print(helpers.small_agent("DQN").train(32).wandb_url, "wandb" in sys.modules)
""")
    assert done.stdout.split() == ["None", "False"]
    assert "\r" not in done.stderr and "Stopped at step 32" in done.stderr


def test_what_counts_as_asking_for_wandb(monkeypatch, tmp_path):
    (tmp_path / "netrc").write_text("machine example.org login user password x\ndefault login a password b\n")
    assert not wandb_wanted()
    (tmp_path / "netrc").write_text("machine api.wandb.ai login user password x\n")
    assert wandb_wanted()
    monkeypatch.setenv("WANDB_MODE", "disabled")
    assert not wandb_wanted()


def private_wandb(folder):
    return {f"WANDB_{name}_DIR": str(folder) for name in ("CONFIG", "CACHE", "DATA")} | {
        "WANDB_ERROR_REPORTING": "false"
    }


@pytest.mark.slow
def test_real_wandb_offline_gets_cfg_metrics_and_replay(tmp_path):
    script = """
import helpers
agent = helpers.small_agent("DQN", helpers.Counting())
agent.train(32)
agent.train(32)
"""
    run_python(script, WANDB_MODE="offline", **private_wandb(tmp_path))
    runs = list(Path("run/wandb").glob("offline-run-*"))
    assert len(runs) == 2
    log = next(runs[0].glob("*.wandb")).read_bytes()
    assert all(word in log for word in (b"discount_factor", b"eval_return", b"total_loss", b"replay"))
    assert next(runs[0].glob("files/media/videos/*.mp4")).stat().st_size > 0


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_speed_and_return(terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr("ding_like.loggers.progress._SECONDS_BETWEEN_LINES", 0)
    small_agent("DQN").train(64)
    shown = sys.stderr.getvalue()
    assert "steps/s" in shown and "eval return" in shown and ("\r" in shown) == terminal


@pytest.mark.slow
def test_resume_goes_on_in_the_same_wandb_run(tmp_path):
    script = """
import time, helpers, ding_like
try:
    agent = helpers.small_agent("DQN", "CartPole-v1")
    agent.train(32, n_iter_log_show=1, callbacks=[lambda row: 1 / (row["env_step"] - 16)])
except ZeroDivisionError:
    time.sleep(1)  # an offline folder is named after its second
    ding_like.load("run").resume()
"""
    run_python(script, WANDB_MODE="offline", **private_wandb(tmp_path))
    first, second = (path.name.rpartition("-")[2] for path in Path("run/wandb").glob("offline-run-*"))
    assert first == second


def test_trackers_that_fail_cost_one_warning_each(monkeypatch, capsys):
    def fail(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setattr("ding_like.training.session.WandbLogger", fail)
    monkeypatch.setattr("torch.utils.tensorboard.SummaryWriter.add_scalar", fail)
    result = small_agent("DQN").train(48, n_iter_log_show=1, tensorboard=True)
    said = capsys.readouterr().err
    assert (result.env_step, result.wandb_url) == (48, None)
    assert said.count("wandb failed") == said.count("TensorBoard failed") == 1 and "no route" in said


def test_tensorboard_gets_the_table_without_what_a_crash_undid(monkeypatch):
    from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

    def keep_snapshot(row):
        if row["env_step"] == 32:
            shutil.copytree("run/ckpt", "early")

    agent = small_agent("DQN")
    agent.train(64, n_iter_log_show=1, save_seconds=1e-9, tensorboard=True, callbacks=[keep_snapshot])
    shutil.rmtree("run/ckpt"), os.rename("early", "run/ckpt")
    agent.resume()
    events = EventAccumulator("run/tensorboard").Reload().Tensors("total_loss")
    assert [event.step for event in events] == [16, 32, 48, 64]
    losses = [row["total_loss"] for row in rows(agent)[1:]]
    assert [event.tensor_proto.float_val[0] for event in events] == pytest.approx(losses)
