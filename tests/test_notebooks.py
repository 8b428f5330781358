"""What results show in a notebook, and training in a real kernel."""

import base64
import inspect
import os
import re
import runpy
import signal
import threading
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest
import torch
from helpers import ROOT, small_agent
from nbclient import NotebookClient

import ding_like
from ding_like.data import load_dataset
from ding_like.experiments import Results, RunResult, Tuned

MARKUP = '<b onclick="x">$a$ & b$</b>'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.files = set(), "", []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.files += [base64.b64decode(value.partition(",")[2]) for name, value in attrs if name == "src"]

    def handle_data(self, data):
        self.text += data + "|"


def shown(result):
    return Page(result._repr_html_())


def test_a_training_result_keeps_showing_its_own_curve():
    agent = small_agent("DQN", "CartPole-v1")
    first = agent.train(32)
    curve = agent.run_folder.curve.read_bytes()
    second = agent.train(32)
    assert shown(first).files == [curve] != shown(second).files and "Env steps|32|" in shown(first).text
    assert first == ding_like.TrainingReturn(**{name: getattr(first, name) for name in first.__dataclass_fields__})


def test_a_deployment_keeps_showing_its_own_videos(monkeypatch):
    agent = small_agent("DQN", "CartPole-v1")
    result = agent.deploy(True, replay_save_path="films", seed=[1, 2])
    films = [Path(f"films/seed_{seed}.mp4").read_bytes() for seed in (1, 2)]
    Path("films/seed_1.mp4").write_bytes(b"a later one")
    assert shown(result).files == films and "Episodes|2|" in shown(result).text
    assert "video" not in shown(agent.deploy()).tags

    monkeypatch.setattr("ding_like.utils.notebook._MOST_VIDEO_BYTES", len(films[0]))
    page = shown(agent.deploy(True, replay_save_path=MARKUP, seed=[1, 2]))
    assert page.files == films[:1] and f"{MARKUP}/seed_2.mp4" in page.text and "b" not in page.tags


def test_results_that_were_made_by_hand_show_too():
    assert "Mean return|3|" in shown(ding_like.EvalReturn(3.0, 0.0)).text
    assert shown(ding_like.TrainingReturn(None)).files == []


def test_a_comparison_shows_its_table_curves_and_errors_as_text():
    agent = small_agent("DQN", "CartPole-v1")
    agent.train(32)
    runs = [RunResult(MARKUP, "a|b", 0, agent.run_folder.path, 12.5), RunResult("B", "a|b", 0, Path("x"), error=MARKUP)]
    for page in (shown(Results(runs)), shown(Tuned({}, Path("best.json"), Results(runs), None))):
        assert f"a|b|{MARKUP}|12.5|" in page.text and f"seed 0: {MARKUP}" in page.text and "b" not in page.tags
        assert [file[1:4] for file in page.files] == [b"PNG"]


def test_a_dataset_shows_its_summary_and_its_columns_as_text():
    table = pd.DataFrame({MARKUP: [1.0, 2, 3, 4, 5], "u": [0.1, 0.2, 0.3, 0.4, 0.5], "r": [1, 2, 3, 4, 5]})
    columns = {"obs": MARKUP, "action": "u"}
    page = shown(load_dataset(table, columns=columns | {"reward": "r"}))
    assert MARKUP in page.text and "b" not in page.tags
    assert "4 transitions in 1 episodes" in page.text and "return 10 " in page.text and "\N{FULL BLOCK} 1" in page.text
    assert "no rewards" in shown(load_dataset(table, columns=columns)).text


def test_listing_an_agents_members_changes_nothing():
    agent = small_agent("DQN", "CartPole-v1")
    agent.train(32)
    weight = next(agent.policy.model.parameters())
    with torch.no_grad():
        weight.fill_(7)
    assert {"train", "cfg", "policy"} <= dict(inspect.getmembers(agent)).keys()
    assert (weight == 7).all() and agent._own_env is None
    assert agent.best is agent and (weight != 7).all()


def execute(*sources, client_class=NotebookClient):
    """The outputs of each cell, and the state of the widgets."""
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client_class(notebook, timeout=300, allow_errors=True).execute()
    widgets = notebook.metadata.widgets["application/vnd.jupyter.widget-state+json"]["state"].values()
    return [cell.outputs for cell in notebook.cells], [widget["state"] for widget in widgets]


def test_the_tutorials_notebook_is_that_of_its_page():
    made = runpy.run_path(str(ROOT / "docs" / "make_tutorial.py"))["notebook"]()
    assert made == nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4), "Run docs/make_tutorial.py."


@pytest.mark.slow
def test_the_tutorial_shows_what_it_says():
    cells = nbformat.read(ROOT / "docs" / "tutorial.ipynb", 4).cells
    outputs, _ = execute(*(cell.source for cell in cells if cell.cell_type == "code"))
    assert [out.evalue for cell in outputs for out in cell if out.output_type == "error"] == []
    untrained, trained, filmed, data, stopped = (
        Page(cell[-1].data["text/html"]) for cell in outputs if cell and cell[-1].output_type == "execute_result"
    )
    assert "Success rate|0.0%" in untrained.text and "img" in trained.tags and "video" in filmed.tags
    assert "3,000 transitions" in data.text and "Stop value|reached" in stopped.text
    assert re.search(r"Return -[5-9]\.\d, success in (9\d|100)%", outputs[4][0].text)


class InterruptingClient(NotebookClient):
    """Presses the stop button a moment after a cell has printed 'under way'."""

    def output(self, outs, msg, display_id, cell_index):
        if "under way" in msg["content"].get("text", ""):
            threading.Timer(0.2, os.killpg, [self.km.provisioner.pgid, signal.SIGINT]).start()
        return super().output(outs, msg, display_id, cell_index)


@pytest.mark.slow
def test_a_kernel_is_interrupted_and_goes_on():
    announce = "class Announce(ding_like.Callback):\n def on_train_start(self, run): print('under way', flush=True)"
    (_, broken, resumed), widgets = execute(
        f"import ding_like\n{announce}\nagent = ding_like.DQNAgent('CartPole-v1', cfg={{'env.stop_value': 100}})",
        "agent.train(callbacks=[Announce()], context='fork')",
        "agent.resume()",
        client_class=InterruptingClient,
    )
    assert broken[-1].ename == "KeyboardInterrupt" and "It is saved" in "".join(out.get("text", "") for out in broken)
    page = Page(resumed[-1].data["text/html"])
    assert "Stop value|reached" in page.text and "img" in page.tags
    assert not re.search("\r|steps/s", "".join(out.get("text", "") for out in resumed))
    bars = [(widget["bar_style"], widget["value"] == widget["max"]) for widget in widgets if "bar_style" in widget]
    assert bars == [("danger", False), ("success", True)]
