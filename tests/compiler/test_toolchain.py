"""The cache of compiled code, the compiler's command line, and a torch whose private parts have changed."""

import shutil
from pathlib import Path

import pytest
import torch
from helpers import run_python

from ding_like.compiler import toolchain
from ding_like.compiler.captured import Captured
from ding_like.utils.errors import CannotCompile

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")
SOURCE = 'extern "C" int answer() { return 42; }'


@pytest.mark.parametrize("damage", [lambda b: b[:4096], lambda b: b"", lambda b: b[:900] + bytes(len(b) - 900)])
def test_a_damaged_library_is_built_again(damage, monkeypatch):
    monkeypatch.setenv("DING_LIKE_CACHE", "first")
    toolchain.build(SOURCE)
    # Damaged in a copy, since the original is mapped into this process.
    (path,) = Path(shutil.copytree("first", "second")).iterdir()
    path.write_bytes(damaged := damage(path.read_bytes()))
    monkeypatch.setenv("DING_LIKE_CACHE", "second")
    assert toolchain.build(SOURCE).answer() == 42
    assert [each.read_bytes() == damaged for each in Path("second").iterdir()] == [False]


def test_the_command_on_windows(monkeypatch):
    def run(command, _source):
        commands.append(command)
        Path(command[-1]).touch()

    commands = []
    monkeypatch.setattr(toolchain, "_run", run)
    monkeypatch.setenv("CXX", r'"C:\Program Files\LLVM\clang++.exe" -IC:\include')
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        toolchain._compile(toolchain._compiler_command(), SOURCE)
    assert commands[0][:2] == [r"C:\Program Files\LLVM\clang++.exe", r"-IC:\include"] and "-fPIC" not in commands[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "del dispatch.TorchDispatchMode",
        "dispatch.TorchDispatchMode.__enter__ = lambda self, required: self",
        "dispatch.TorchDispatchMode.__enter__ = lambda self: self\ndispatch.TorchDispatchMode.__exit__ = print",
        "del torch._ops.OpOverload.tags",
    ],
)
def test_another_private_api_costs_only_speed(change):
    run_python(f"""
import contextlib, io, torch, torch.utils._python_dispatch as dispatch
{change}
import helpers, ding_like.collect.acting, ding_like.learn.learner, ding_like.training.session
ding_like.learn.learner.UPDATES_BEFORE_COMPILING = ding_like.collect.acting.ACTIONS_BEFORE_COMPILING = 4
ding_like.training.session.draw_curve = lambda *_: None
agents = [helpers.small_agent("DQN", policy__compile=each) for each in (False, "auto")]
with contextlib.redirect_stderr(io.StringIO()) as said:
    for agent in agents:
        agent.train(64)
assert said.getvalue().count("does not work with torch") == 1, said.getvalue()
assert helpers.weights(agents[0]).equal(helpers.weights(agents[1]))
""")


@pytest.mark.parametrize("switch", ["0", "1"])
def test_the_report_lists_what_runs_in_torch(switch, monkeypatch, capsys):
    monkeypatch.setenv("DING_LIKE_COMPILE_REPORT", switch)
    x = torch.ones(3)
    captured = Captured(lambda: [x.cumsum(0).cumsum(0).double() * 2], torch.device("cpu"), pytest.fail)
    captured.run(), captured.run()
    said = capsys.readouterr().err
    lines = ["2 x aten.cumsum.default (no kernel for it)", "1 x aten.mul.Tensor (torch.float64 on cpu)"]
    assert [line in said for line in lines] == [switch == "1"] * 2


@pytest.mark.parametrize(
    ("platform", "advice"), [("linux", "apt install g"), ("darwin", "xcode-select --install"), ("win32", "MSYS2")]
)
def test_without_a_compiler_the_notice_says_how_to_get_one(platform, advice, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with monkeypatch.context() as patch, pytest.raises(CannotCompile, match=advice):
        patch.setattr("sys.platform", platform)
        toolchain.build(SOURCE)


def test_the_stand_in_of_macos_is_no_compiler(monkeypatch):
    Path("stand-in").write_text("echo 'xcode-select: note: No developer tools were found' >&2; exit 1")
    monkeypatch.setenv("CXX", "sh stand-in")
    with pytest.raises(CannotCompile, match="there is no C"):
        toolchain.build(SOURCE)
