"""Messages go through ``logging.getLogger('ding_like')``."""

import logging

import pytest
from helpers import run_python, small_agent

pytestmark = pytest.mark.usefixtures("no_curve")


def test_messages_show_by_default_and_reach_a_programs_handlers(capsys, caplog):
    small_agent("DQN").train(16)
    assert "[ding_like] Training DQN" in capsys.readouterr().err
    assert any(record.name == "ding_like" and record.message.startswith("Training DQN") for record in caplog.records)


def test_a_level_silences_them(capsys, caplog):
    with caplog.at_level(logging.WARNING, "ding_like"):
        small_agent("DQN").train(16, debug=True)
    assert capsys.readouterr().err == ""


def test_they_show_once_under_basic_config():
    script = "import logging\nlogging.basicConfig()\nfrom ding_like.utils.log import log\nlog.info('hello')"
    assert run_python(script).stderr == "INFO:ding_like:hello\n"
