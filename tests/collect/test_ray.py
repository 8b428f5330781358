"""Ray lives in processes of its own here, since its threads and its signal handlers would outlast a test."""

import os
import subprocess
import sys
import threading

import gymnasium as gym
import pytest
from helpers import IMPORT_PATH, TESTS, Counting, run_python, small_agent


@pytest.mark.slow
def test_on_a_cluster_of_two_nodes(tmp_path):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS / "cluster"]
    environment = os.environ | {"HOME": str(tmp_path), "PYTHONPATH": IMPORT_PATH}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-8000:]


@pytest.mark.slow
def test_a_ray_that_we_start_stays_on_loopback_and_leaves_the_process_as_it_was(tmp_path):
    script = """
import os, signal, sys, psutil, ray
from ding_like.utils.ray_cluster import connected_ray

os.mkdir("apart"), sys.path.append("apart"), open("apart/rooms.py", "w").close()
before = dict(os.environ)
connected_ray()
assert ray.get(ray.remote(lambda: __import__("rooms").__name__).remote()) == "rooms"
assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL and all(os.environ[key] == before[key] for key in before)
assert ray.get(ray.remote(lambda: os.environ["HOME"]).remote()) == before["HOME"]
assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
(reporter,) = [child for child in psutil.Process().children() if any("dashboard.py" in w for w in child.cmdline())]
assert os.path.isfile(reporter.environ()["HOME"] + "/ray_bootstrap_config.yaml")
"""
    run_python(script, HOME=str(tmp_path), RAY_ADDRESS="")


def test_envs_that_cannot_travel_are_refused():
    (locked := Counting()).lock = threading.Lock()
    with pytest.raises(ValueError, match="not an instance"):
        small_agent("DQN", instance=locked, env__backend="ray").train(16)
    with pytest.raises(ValueError, match="cannot be sent to Ray"):
        small_agent("DQN", lambda: gym.Wrapper(Counting(bool(locked.lock))), env__backend="ray").batch_evaluate()


def test_debug_keeps_envs_here(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    agent = small_agent("DQN", Counting(), env__backend="ray")
    assert agent.batch_evaluate(debug=True).eval_value == agent.deploy().eval_value == 5
    with pytest.raises(ImportError, match='pip install "ray>='):
        agent.batch_evaluate()
