"""Rules of the source that neither ruff nor the import linter knows."""

import ast
from pathlib import Path

import pytest

import ding_like.loading  # noqa: F401  # registers the agents
from ding_like.agent.registry import registered

SOURCE = Path(__file__).parents[1] / "ding_like"
AGENTS = [agent for agent in registered().values() if agent.__module__.startswith("ding_like.")]
POLICIES = [policy for agent in AGENTS for policy in agent.policy_classes()]


def nodes(kind):
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, kind):
                yield f"{path.relative_to(SOURCE)}:{node.lineno}", node


@pytest.mark.parametrize("policy", POLICIES, ids=lambda policy: policy.__name__)
def test_a_policy_spells_out_its_update_and_has_few_ancestors(policy):
    ancestors = [base for base in policy.__mro__[1:] if base.__module__.startswith("ding_like.")]
    assert "update" in vars(policy) and len(ancestors) <= 3
    assert [base.__name__ for base in ancestors if "update" in vars(base)] == ["Policy"]  # which only raises


def test_every_class_has_a_docstring():
    assert [place for place, node in nodes(ast.ClassDef) if not ast.get_docstring(node)] == []


def test_errors_are_of_our_classes_so_that_the_command_line_tells_them_from_bugs():
    bare = ("ValueError", "TypeError", "RuntimeError", "FloatingPointError")
    raised = ((place, getattr(node.exc, "func", node.exc)) for place, node in nodes(ast.Raise))
    assert [place for place, error in raised if getattr(error, "id", None) in bare] == []


def test_only_the_compiler_reads_code_closures_or_globals():
    readers = {"getsource", "getclosurevars", "__code__", "__closure__", "__globals__", "f_globals", "f_locals"}
    places = [place for place, node in nodes(ast.Attribute) if node.attr in readers]
    assert [place for place in places if not place.startswith("compiler")] == []
