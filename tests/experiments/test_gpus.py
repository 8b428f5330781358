"""How many jobs run at a time, and on which GPU. The GPUs, the processes and Ray are stand-ins."""

from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import pytest
from helpers import Sampling

from ding_like.experiments import job_pool, on_ray, processes
from ding_like.experiments.job import Job
from ding_like.experiments.job_pool import JobPool
from ding_like.utils import cores

BUFFER = "policy.other.replay_buffer.replay_buffer_size"
IMAGES = Sampling(gym.spaces.Box(0, 255, (84, 84, 3), "uint8"))


@pytest.fixture
def started(monkeypatch):
    """Eight cores and two GPUs. Gets what each job was given, and how many were running then."""

    def events(work, folder, gpu):
        running.append(folder)
        found.append((gpu, len(running)))
        yield from [None] * 10
        running.remove(folder)
        yield "end", {}

    found, running = [], []
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    cluster = SimpleNamespace(cluster_resources=lambda: {"CPU": 8.0, "GPU": 2.0})
    stand_ins = {"usable_cores": lambda: 8, "connected_ray": lambda: cluster, "TICK": 0}
    for name, value in (stand_ins | {"local_events": events, "ray_events": events}).items():
        monkeypatch.setattr(job_pool, name, value)
    monkeypatch.setattr(JobPool, "_work", lambda *_: b"work")
    monkeypatch.setattr("gc.collect", lambda: None)
    return found


@pytest.mark.parametrize(
    ("env", "cfg", "backend", "workers", "given", "width"),
    [
        ("CartPole-v1", {}, "local", None, [None] * 5, 8),
        (IMAGES, {BUFFER: 1000}, "local", None, "35353", 4),
        (IMAGES, {BUFFER: 10**6}, "local", None, "35353", 2),
        (IMAGES, {"policy.cuda": False}, "local", None, [None] * 5, 8),
        ("CartPole-v1", {"policy.cuda": True}, "local", 6, "35353", 6),
        ("CartPole-v1", {"policy.device": "cuda:1"}, "local", None, [None] * 5, 2),
        ("CartPole-v1", {"policy.cuda": True}, "ray", None, [0.5] * 5, 4),
        ("CartPole-v1", {}, "ray", None, [0] * 5, 8),
    ],
)
def test_jobs_are_limited_and_spread_by_gpu(env, cfg, backend, workers, given, width, started):
    jobs = [Job.checked("DQN", env, seed, [cfg], {}, folder=Path(str(seed))) for seed in range(5)]
    pool = JobPool(backend, workers)
    pool.run(jobs, lambda *_: None)
    gpus, running = zip(*started, strict=True)
    assert list(gpus) == list(given) and max(running) == min(width, 5) and pool.width(jobs[0]) == width


def test_a_process_sees_only_its_gpu_and_ray_is_asked_for_the_share(monkeypatch):
    def note(*_, **options):
        raise LookupError(options.get("num_gpus") or options["env"]["CUDA_VISIBLE_DEVICES"])

    monkeypatch.setattr("psutil.Popen", note)
    monkeypatch.setattr(on_ray, "connected_ray", lambda: SimpleNamespace(remote=note))
    with pytest.raises(LookupError, match="^5$"):
        next(processes.local_events(b"", Path("job"), "5"))
    with pytest.raises(LookupError, match="^0.5$"):
        next(on_ray.ray_events(b"", Path("job"), 0.5))


@pytest.mark.parametrize(("quota", "limit", "size"), [("max", "", 8), ("250000", "", 3), ("max", "2", 2)])
def test_the_limits_on_cores_hold(quota, limit, size, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(cores, "_CONTAINER_LIMIT", Path("cpu.max"))
    monkeypatch.setenv("DING_LIKE_CORES", limit)
    Path("cpu.max").write_text(f"{quota} 100000\n")
    assert JobPool("local", None).size == size
