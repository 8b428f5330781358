import io
import json
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from helpers import Counting, rows, run_python, small_agent

import ding_like
from ding_like.loggers.wandb import wandb_wanted


@pytest.mark.parametrize(
    ("environment", "stated", "records"),
    [
        ({"WANDB_API_KEY": "for another project"}, None, False),
        ({}, True, True),
        ({"WANDB_PROJECT": "p"}, None, True),
        ({"WANDB_SWEEP_ID": "s"}, None, True),
        ({"WANDB_MODE": "offline"}, False, False),
        ({"WANDB_MODE": "disabled", "WANDB_PROJECT": "p"}, True, False),
    ],
)
def test_wandb_records_only_when_asked(environment, stated, records, monkeypatch, no_curve):
    wandb = mock.Mock(run=None, **{"init.return_value": mock.Mock(entity="e", project="p", id="1", url="u")})
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    monkeypatch.setattr("ding_like.training.session.record_video", mock.Mock())
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert small_agent("A2C").train(1, wandb=stated).wandb_url == ("u" if records else None)
    assert bool(wandb.mock_calls) is records


def test_an_open_run_asks_for_wandb(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", mock.Mock(run=mock.Mock(disabled=False)))
    assert wandb_wanted() and not wandb_wanted(False)


def test_a_run_records_each_set_of_versions_that_made_it(monkeypatch, no_curve):
    monkeypatch.setitem(sys.modules, "plants", SimpleNamespace(__version__="1.2"))
    agent = small_agent("A2C", type("Plant", (Counting,), {"__module__": "plants.boiler"}))
    agent.train(1), agent.train(1)
    sys.modules["plants"].__version__ = "1.3"
    agent.train(1)
    first, second = json.loads(Path("run/run.json").read_text())["versions"]
    assert first.keys() >= {"python", "ding_like", "gymnasium", "numpy"} and first["torch"] == torch.__version__
    assert first["plants"] == "1.2" and second == first | {"plants": "1.3"}


def test_a_name_is_no_formula_in_the_table(no_curve):
    class Records(ding_like.Callback):
        def on_rollout_end(self, run, rollout):
            for name in ("=1+1", " @x", "-log p", "a-b"):
                run.record(name, 2)

    agent = small_agent("A2C")
    agent.train(1, callbacks=[Records()]), agent.train(1, callbacks=[Records()])
    header = Path("run/metrics.csv").read_text().splitlines()[0]
    assert ",'=1+1,' @x,'-log p,a-b" in header and header.count("1+1") == 1


def private_wandb(folder):
    return {f"WANDB_{name}_DIR": str(folder) for name in ("CONFIG", "CACHE", "DATA")} | {
        "WANDB_ERROR_REPORTING": "false"
    }


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_speed_and_return(terminal, monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return terminal

    monkeypatch.setattr(sys, "stderr", Stream())
    monkeypatch.setattr("ding_like.loggers.progress._SECONDS_BETWEEN_LINES", 0)
    small_agent("DQN").train(64, n_iter_log_show=1)
    shown = sys.stderr.getvalue()
    assert all(word in shown for word in ("steps/s", "eval return", "length 5", "random "))
    assert ("\r" in shown) == terminal


@pytest.mark.slow
def test_real_wandb_gets_cfg_metrics_and_replay_and_resume_goes_on_in_its_run(tmp_path):
    script = """
import os, sys, time, helpers, ding_like
helpers.small_agent("DQN", exp_name="unasked").train(16)
assert "wandb" not in sys.modules
os.environ["WANDB_MODE"] = "offline"
try:
    agent = helpers.small_agent("DQN", helpers.Counting)
    agent.train(32, n_iter_log_show=1, callbacks=[lambda row: 1 / (row["env_step"] - 16)])
except ZeroDivisionError:
    time.sleep(1)  # an offline folder is named after its second
    ding_like.load("run", env=helpers.Counting).resume()
"""
    run_python(script, **private_wandb(tmp_path))
    first, second = sorted(Path("run/wandb").glob("offline-run-*"))
    assert first.name.rpartition("-")[2] == second.name.rpartition("-")[2]
    log = b"".join(next(run.glob("*.wandb")).read_bytes() for run in (first, second))
    assert all(word in log for word in (b"discount_factor", b"eval_return", b"total_loss", b"replay"))
    assert next(second.glob("files/media/videos/*.mp4")).stat().st_size > 0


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
