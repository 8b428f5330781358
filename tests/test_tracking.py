import io
import sys
from pathlib import Path

import pytest
from helpers import run_python, small_agent

from ding_like.training.wandb_tracker import wandb_wanted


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


def test_real_wandb_offline_gets_cfg_metrics_and_replay(tmp_path):
    folders = {f"WANDB_{name}_DIR": str(tmp_path) for name in ("CONFIG", "CACHE", "DATA")}
    script = """
import helpers
agent = helpers.small_agent("DQN", helpers.Counting())
agent.train(32)
agent.train(32)
"""
    run_python(script, WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", **folders)
    runs = list(Path("run/wandb").glob("offline-run-*"))
    assert len(runs) == 2
    log = next(runs[0].glob("*.wandb")).read_bytes()
    assert all(word in log for word in (b"discount_factor", b"eval_return", b"total_loss", b"replay"))
    assert next(runs[0].glob("files/media/videos/*.mp4")).stat().st_size > 0


def test_a_sweep_names_the_folder(monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep7")
    monkeypatch.setenv("WANDB_RUN_ID", "run9")
    agent = small_agent("DQN")
    agent.train(16, wandb_sweep=True)
    assert agent.exp_name == "sweep7-run9" and Path("sweep7-run9/ckpt/eval.pth.tar").exists()


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_speed_and_return(terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr("ding_like.training.trackers._SECONDS_BETWEEN_LINES", 0)
    small_agent("DQN").train(64)
    shown = sys.stderr.getvalue()
    assert "steps/s" in shown and "eval return" in shown and ("\r" in shown) == terminal
