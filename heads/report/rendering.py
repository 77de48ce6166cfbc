"""Filling the templates that a run's page and a prediction's page share."""

from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from data.support import outputs, words
from data.support.console import printable
from heads.evaluation import summary
from heads.report import cards


def _minutes_and_seconds(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}"


def _chance(probability: float) -> str:
    return f"{words.percent_sure(probability)}%"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("heads.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    finalize=lambda value: printable(value) if type(value) is str else value,
)
TEMPLATES.globals |= {
    "summaries": summary,
    "WIDTH": cards.WIDTH,
    "HEIGHT": cards.HEIGHT,
    "inline": lambda name: Markup((Path(__file__).parent / name).read_text(encoding="utf-8")),
}
TEMPLATES.filters |= {"counted": words.counted, "clock": _minutes_and_seconds, "chance": _chance}


def write_page(path: Path, template: jinja2.Template, **values: Any) -> Path:
    with outputs.writing(path) as temporary:
        temporary.write_bytes(template.render(values).encode())
    return path
