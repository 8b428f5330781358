"""What Windows does differently with pipes and open files, imitated by mocks. None of this has run on Windows."""

import errno
import os
import subprocess
from pathlib import Path

import pytest
from helpers import small_agent

from ding_like.experiments.processes import local_events
from ding_like.utils import files


@pytest.fixture
def refusals(monkeypatch):
    """A list with the number of times that renaming a file is yet to be refused, as if a reader had it open."""
    left = [0]

    def refusing(function):
        def call(*args, **options):
            if left[0]:
                left[0] -= 1
                raise PermissionError(errno.EACCES, "Access is denied")
            return function(*args, **options)

        return call

    for name in ("replace", "rename"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    monkeypatch.setattr(files.time, "sleep", lambda seconds: None)
    return left


@pytest.mark.parametrize("keep_earlier", [False, True])
def test_a_write_waits_for_a_reader_to_close_the_file(keep_earlier, refusals):
    files.write_json(Path("a.json"), 1)
    refusals[0] = 5
    files.write_json(Path("a.json"), 2, keep_earlier=keep_earlier)
    assert Path("a.json").read_text() == "2\n" and len(os.listdir()) == 1 + keep_earlier and refusals == [0]


def test_a_file_that_stays_open_is_named_and_kept(refusals):
    files.write_json(Path("a.json"), 1)
    refusals[0] = 10**6
    with pytest.raises(PermissionError, match="another program has the file open.*a.json"):
        files.write_json(Path("a.json"), 2)
    assert Path("a.json").read_text() == "1\n" and os.listdir() == ["a.json"]


@pytest.mark.slow
def test_an_old_checkpoint_that_a_reader_has_open_is_deleted_later(monkeypatch, no_curve):
    def unlink(path, missing_ok=False):
        if path.name.startswith("iteration_") or (path.parent.name == "replay" and path.suffix == ".pth"):
            refused.append(path)
            raise PermissionError(errno.EACCES, "The file is being used by another process")
        real(path, missing_ok)

    real, refused = Path.unlink, []
    agent = small_agent("DQN")
    with monkeypatch.context() as windows:
        windows.setattr(Path, "unlink", unlink)
        assert agent.train(160, n_iter_save_ckpt=1, save_seconds=1e-9).env_step == 160
    assert {path.parent.name for path in refused} == {"ckpt", "replay"}
    agent.train(32, n_iter_save_ckpt=1)
    assert not any(path.exists() for path in refused)


def test_a_job_has_a_process_group_of_its_own_and_no_pipe_to_wait_on(monkeypatch):
    """Windows ignores ``start_new_session``, and a read that waits on stdin stalls whatever else looks at it."""

    def popen(command, **options):
        raise InterruptedError(options)

    with monkeypatch.context() as windows, pytest.raises(InterruptedError) as started:
        windows.setattr("sys.platform", "win32")
        windows.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
        windows.setattr(subprocess, "Popen", popen)
        next(local_events(b"", Path("job")))
    (options,) = started.value.args
    assert options["creationflags"] == 0x200 and options["stdin"] == subprocess.DEVNULL
