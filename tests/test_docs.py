"""The manual's links lead somewhere, and its settings exist."""

import re
from pathlib import Path

import pytest

from ding_like.config.schemas import OFFLINE_SCHEMAS, SCHEMAS
from ding_like.config.trainer import TrainerConfig

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_keys(page):
    text = page.read_text("utf-8")
    assert not [link for link in re.findall(r"\]\(([^)#:]+)[)#]", text) if not (page.parent / link).exists()]
    known = {
        path for schema in (*SCHEMAS.values(), *OFFLINE_SCHEMAS.values(), TrainerConfig) for path in schema.paths()
    }
    assert not set(re.findall(r"`(?:cfg\.)?((?:env|policy)\.[\w.]+)`", text)) - known


@pytest.mark.parametrize(
    "page", ["agents.md", "config.md", "offline.md", "datasets.md", "trainer.md", "definitions.md"]
)
def test_examples_run(page):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.DOTALL)
    names = {}
    exec(code, names)
    assert (names["agent"].cfg.env if "agent" in names else names["data"]).env_id in code
