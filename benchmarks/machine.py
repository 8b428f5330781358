"""Runs a benchmark's child on given cores, and keeps its result with what it ran on."""

import json
import os
import platform
import resource
import subprocess
import sys
import tempfile
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import filelock

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"


def on_one_core(core: int, script: str, *arguments: str, **options: str) -> tuple[float, Any]:
    return on_cores([core], script, *arguments, **options)


def on_cores(
    cores: list[int], script: str, *arguments: str, python: str = sys.executable, **environment: str
) -> tuple[float, Any]:
    """When the child was started, and the JSON that it printed last. It imports the ding_like beside this file."""
    environment |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "WANDB_MODE": "disabled", "PYTHONPATH": str(ROOT)}
    command = ["taskset", "--cpu-list", ",".join(map(str, cores)), python, script, *arguments]
    began = time.time()
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(arguments)} failed:\n{done.stderr}")
    return began, json.loads(done.stdout.splitlines()[-1])


def read_results(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def add_run(path: Path, group: str, name: str, run: dict[str, Any]) -> None:
    """Add a run, with its commit, to a file to which other processes may be adding theirs."""
    with filelock.FileLock(Path(tempfile.gettempdir(), f"{path.name}.lock")):
        results = read_results(path)
        machine = describe()
        commit = machine.pop("commit")
        results.setdefault("machines", {})[commit] = machine
        results.setdefault(group, {}).setdefault(name, []).append(run | {"commit": commit})
        path.write_text(json.dumps(results, indent=1) + "\n")


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def describe() -> dict[str, Any]:
    def git(*arguments: str) -> str:
        return subprocess.run(["git", "-C", ROOT, *arguments], capture_output=True, text=True).stdout.strip()

    def installed(name: str) -> str | None:
        try:
            return version(name)
        except PackageNotFoundError:
            return None

    cpu = next(
        line for line in [*Path("/proc/cpuinfo").read_text().splitlines(), "model name:"] if "model name" in line
    )
    return {
        "commit": git("rev-parse", "--short", "HEAD") + ("+changes" if git("status", "--short", "ding_like") else ""),
        "cpu": cpu.partition(":")[2].strip() or platform.machine(),
        "python": platform.python_version(),
        **{name: installed(name) for name in ("torch", "gymnasium", "stable-baselines3", "sbx-rl", "rl_zoo3")},
    }
