"""The tables of `compare` in every format: their figures, their escaping and their width."""

import csv
import io
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup
from head_helpers import relabel
from markdown_it import MarkdownIt
from msgspec.structs import replace
from support import ask, invoke

from data import open_store
from data.support import latex
from data.support.markup import as_markdown
from heads.comparisons import comparison_text
from heads.evaluation import compare, evaluate
from heads.evaluation.metrics import score

NAMES = ["a|b\\|c", "<img src=x>&amp;", "[x](y) ![z]", "*a* _b_ `c` ~~d~~", "# h", "1. i", "- j"]


def test_names_stay_text_in_markdown():
    text = as_markdown(["name", "n"], [[name, 1] for name in NAMES], NAMES)
    page = BeautifulSoup(MarkdownIt().enable(["table", "strikethrough"]).render(text), "lxml")
    assert [cell.text for cell in page.select("td:first-child")] == NAMES
    assert [note.text for note in page.select("p")] == NAMES and not page.select("td *, p *")


LATEX_NAMES = [
    "[1]\\input{/etc/x} 5% a&b $c_d^^5c #~ --\n\\\\",
    "*séance 2 (côté) 深蹲 Ωж 🏋 ąð",
    "runs/htrm/similarity=dual-softmax,drop=element,scales=1-4-8",
    "W" * 40,
    "".join(map(chr, range(1, 0x190))),
]


def test_names_stay_text_in_latex():
    table = latex.as_table(["name", "n"], [[LATEX_NAMES[0], "1 ± 2"]])
    name, figure = table.split("\n")[5].split(" & ")
    assert figure == r"1\newline $\pm$2 \tabularnewline"
    harmless = r"\\raggedright |\\(text[a-z]+|allowbreak)\{\}|\\[-&%$#_{}]|\{[\[\]]?\}"
    assert re.sub(harmless, "", name) == "1input/etc/x 5 ab cd5c  --n"


def with_counts(evaluation, counts, **fields):
    rows = [replace(row, count=n) for row, n in zip(evaluation.predictions, counts, strict=True)]
    whole = score([row.truth for row in rows], counts)
    figures = {"mae": whole.mae, "obo": whole.obo, "rmse": whole.rmse}
    return replace(evaluation, predictions=rows, weights=str(counts), **figures, **fields)


def test_rmse_and_scores_by_action_follow_from_the_counts_in_every_format(project):
    rows = evaluate("runs/htrm").predictions
    errors = {}
    for row in rows:
        errors.setdefault(row.action, []).append(row.count - row.truth)
    expected = {action: np.sqrt(np.mean(np.square(some))) for action, some in errors.items()}
    overall = np.sqrt(np.mean([(row.count - row.truth) ** 2 for row in rows]))
    assert len(set(expected.values())) > 1

    (shown,) = ask("compare", "runs/htrm")["rows"]
    assert shown["rmse"]["mean"] == pytest.approx(overall)
    by_action = {action: one["rmse"]["mean"] for action, one in shown["by_action"].items()}
    assert by_action == pytest.approx(expected)

    def printed(form, *options):
        return invoke("compare", "runs/htrm", "--format", form, *options).stdout

    assert float(next(csv.DictReader(io.StringIO(printed("csv"))))["rmse"]) == pytest.approx(
        overall
    )
    table = csv.DictReader(io.StringIO(printed("csv", "--by-action")))
    assert {row["action"]: float(row["rmse"]) for row in table} == pytest.approx(expected)
    for form in ("text", "markdown", "latex"):
        whole, parts = (re.sub("(?m)^%.*", "", printed(form, *o)) for o in ([], ["--by-action"]))
        assert f"{overall:.2f}" in whole
        for action, rmse in expected.items():
            assert f"{rmse:.2f}" in parts.partition(action)[2].partition("action")[0]


def test_scores_by_action_need_actions(project):
    for video in open_store("features.zarr").videos():
        relabel(Path("features.zarr"), video.id, action=None)
    assert "column 'action'" in invoke("compare", "runs/htrm", "--by-action", status=1).stderr


def test_a_result_that_was_saved_without_rmse_is_made_again(project):
    expected = evaluate("runs/htrm").rmse
    for path in Path("runs/htrm/evaluations").glob("*.json"):
        saved = json.loads(re.sub(r'"rmse"', '"unknown"', path.read_text()))
        path.write_text(json.dumps(saved | {"code": "of an earlier release"}))
    assert compare(["runs/htrm"]).rows[0].rmse.mean == expected


def test_latex_marks_the_rows_that_cannot_be_compared(project):
    one = evaluate("runs/htrm")
    fewer = replace(one, run="b", head="b", predictions=one.predictions[:3], videos=3, seen=1)
    table = comparison_text(compare([one, fewer]), "latex").partition("\n% ")[0]
    assert "htrm (4 videos)" in table and "b (3 videos, not held out)" in table
    assert f"Always {one.constant.answer} (4 videos) & {one.constant.mae:.3f}" in table


def test_a_row_of_several_seeds_is_not_named_after_one_of_them(project):
    one = evaluate("runs/htrm")
    seeds = [with_counts(one, [n, 7, 3, 2], run=f"runs/a/lr=1,seed={n}") for n in range(2)]
    for form in ("text", "csv", "markdown", "latex"):
        assert "seed=" not in comparison_text(compare(seeds), form)
    assert "runs/a/lr=1 " in comparison_text(compare(seeds))
    assert "runs/a/lr=1,seed=0 " in comparison_text(compare(seeds[:1]))


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
@pytest.mark.parametrize("size", ["10pt", "11pt"])
def test_latex_compiles_within_one_of_two_columns(size, project):
    one = evaluate("runs/htrm")
    actions = dict.fromkeys(LATEX_NAMES[:-1], one.unrounded)
    results = [
        with_counts(one, [n + seed, 7, 30 * n, 2], run=name, head=name, by_action=actions)
        for n, name in enumerate(LATEX_NAMES[:-1])
        for seed in range(2)
    ]
    tables = [comparison_text(compare(results), "latex", by_action) for by_action in (False, True)]
    every = LATEX_NAMES[-1]
    tables += [latex.as_table(["a", "b"], [[every[at : at + 50], 1]]) for at in range(0, 400, 50)]
    Path("paper.tex").write_text(
        f"\\documentclass[twocolumn,{size}]{{article}}\\begin{{document}}\n"
        + "\n\n".join(tables)
        + "\n\\end{document}\n",
        encoding="utf-8",
    )
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", "paper"], capture_output=True)
    log = Path("paper.log").read_text(encoding="latin-1")
    assert not re.findall(r"(?m)^(?:!|Overfull|Missing character).*", log)
    assert done.returncode == 0 and Path("paper.pdf").exists()
