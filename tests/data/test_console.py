"""What the terminal shows."""

import logging

import pytest

from data.prediction import Subject, headline
from data.support import console
from heads.report.rendering import TEMPLATES


def test_logged_progress_is_a_share_whatever_its_steps_are(monkeypatch):
    shown = []
    monkeypatch.setattr(console, "_SECONDS_BETWEEN_LINES", -1)
    monkeypatch.setattr(console.log, "isEnabledFor", lambda level: level > logging.INFO)
    monkeypatch.setattr(console.log, "info", lambda text, *values: shown.append(text % values))
    with console.progress("Counting", 2088) as advance:
        advance(421)
    assert shown == ["Counting: 20% done"]


@pytest.mark.parametrize(("confidence", "percent"), [(0.868, 86), (0.699, 69), (0.29, 29), (1, 99)])
def test_the_terminal_and_the_page_round_a_confidence_alike(confidence, percent):
    subject = Subject(sets=[], estimate=0, tempo=None, confidence=confidence)
    assert headline(subject).endswith(f"confidence 0.{percent}")
    assert TEMPLATES.filters["chance"](confidence) == f"{percent}%"
