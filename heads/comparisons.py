"""A comparison as text, CSV, Markdown or LaTeX."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterator

from data.support import latex, markup, outputs
from data.support.console import lines, log, table
from data.support.words import counted, first_few
from heads.catalog import BUILTIN
from heads.evaluation.comparison import ActionScore, ComparedRuns, Comparison, Spread
from heads.evaluation.metrics import Interval, Score
from heads.evaluation.summary import figure, pair

_DIGITS = {"MAE": 3, "OBO": 2, "RMSE": 2}
_NOT_HELD_OUT = " (not held out)"
_SEED = re.compile(r"[/,]seed=\d+$")


def comparison_text(result: Comparison, form: str = "text", by_action: bool = False) -> str:
    """`form` is one of TABLE_FORMATS. CSV has a column for each number, and rounds none.

    With `by_action`, there is a row for each action and run. It is empty if no video has an action.
    """
    if not (result.actions if by_action else result.rows):
        return ""
    skipped = [f"Skipped {problem.id}: {problem.reason}" for problem in result.skipped]
    if form == "csv":
        for note in skipped:
            log.warning("%s", note)
        numbers = (
            _action_numbers(result) if by_action else [_numbers(r, result) for r in result.rows]
        )
        text = outputs.as_csv([list(numbers[0]), *(list(row.values()) for row in numbers)])
        return "\n".join(text.splitlines())
    header, rows = _action_columns(result) if by_action else _columns(result)
    notes = ([] if by_action else _difference_note(result)) + _notes(result) + skipped
    if form == "markdown":
        return markup.as_markdown(header, rows, notes)
    text = "\n\n".join(filter(None, [table(header, rows), lines(*notes)]))
    if form == "text":
        return text
    tables = _latex_by_action(result) if by_action else [_latex(result)]
    return "\n\\par\\medskip\n".join(tables) + "\n" + latex.as_comments(text)


def _latex(result: Comparison) -> str:
    """Only the main figures fit a paper's column. The baselines are rows."""
    references = {row.difference.against for row in result.rows if row.difference}
    rows = []
    for row in result.rows:
        gap = row.difference
        # A difference from another row, or on fewer videos, would need words of its own.
        is_plain = gap and len(references) == 1 and gap.videos == row.videos
        difference = _signed(gap.mae, gap.mae_interval, 3) if gap and is_plain else "-"
        rows.append([_label(row, result), *_figures(row).values(), difference])
    rows += [[name, *_figures(score).values(), "-"] for name, score in _baselines(result).items()]
    header = ["Run", *_DIGITS, "MAE difference (95% interval)"]
    width = len(header) - all(row[-1] == "-" for row in rows)
    return latex.as_table(header[:width], [row[:width] for row in rows])


def _latex_by_action(result: Comparison) -> Iterator[str]:
    for action, rows in itertools.groupby(_action_columns(result)[1], lambda row: row[0]):
        yield latex.as_table([str(action), "Videos", *_DIGITS], [row[1:] for row in rows])


def _label(row: ComparedRuns, result: Comparison) -> str:
    """A run's name, with what a reader must know to compare it with the other rows."""
    name = _SEED.sub("", row.runs[0]).removeprefix("runs/")
    caveats = [_test_videos(row, result), "" if row.is_held_out else "not held out"]
    return f"{name} ({', '.join(filter(None, caveats))})" if any(caveats) else name


def _test_videos(row: ComparedRuns, result: Comparison) -> str:
    """Say what a row was scored on, unless every row has the first row's videos."""
    first, *others = result.rows
    if all(
        (gap := one.difference) and not gap.against and gap.videos == one.videos == first.videos
        for one in others
    ):
        return ""
    facts = ("store", "labels", "split")
    differing = [
        name for name in facts if any(getattr(r, name) != getattr(first, name) for r in others)
    ]
    return ", ".join([*(getattr(row, name) for name in differing), counted(row.videos, "video")])


def _baselines(result: Comparison) -> dict[str, Score]:
    baselines: dict[str, Score] = {}
    for row in result.rows:
        where = f" ({videos})" if (videos := _test_videos(row, result)) else ""
        baselines[f"Always {row.constant.answer}{where}"] = row.constant
        if row.first_cycle_rule:
            baselines[f"Length / first cycle{where}"] = row.first_cycle_rule
    return baselines


def _action_scores(result: Comparison) -> Iterator[tuple[str, ComparedRuns, ActionScore]]:
    for action in result.actions:
        yield from ((action, r, r.by_action[action]) for r in result.rows if action in r.by_action)


def _action_columns(result: Comparison) -> tuple[list[str], list[list[object]]]:
    return ["action", "run", "videos", *_DIGITS], [
        [action, _label(row, result), score.videos, *_figures(score).values()]
        for action, row, score in _action_scores(result)
    ]


def _action_numbers(result: Comparison) -> list[dict[str, object]]:
    return [
        {"action": action, **_identity(row), "videos": score.videos, "held_out": row.is_held_out}
        | _means_and_deviations(score, "mae", "obo", "rmse")
        for action, row, score in _action_scores(result)
    ]


def _columns(result: Comparison) -> tuple[list[str], list[list[object]]]:
    """The header and the rows, without the columns that would be empty or all the same."""
    rows = result.rows
    references = {row.difference.against for row in rows if row.difference}
    is_needed = {
        "encoder": len({row.encoder for row in rows}) > 1,
        "F1": any(row.f1 for row in rows),
        "against": len(references) > 1,
        "MAE difference": bool(references),
        "OBO difference": bool(references),
        "rule": any(row.first_cycle_rule for row in rows),
        "builtin": any(row.builtin for row in rows) and all(r.runs != [BUILTIN] for r in rows),
    }
    cells = [_cells(row, result) for row in rows]
    header = [name for name in cells[0] if is_needed.get(name, True)]
    return header, [[row[name] for name in header] for row in cells]


def _cells(row: ComparedRuns, result: Comparison) -> dict[str, object]:
    difference = row.difference
    folds = f", {row.folds} folds" if row.folds > 1 else ""
    caveat = "" if row.is_held_out else _NOT_HELD_OUT
    on_videos = f" on {difference.videos}" if difference and difference.videos < row.videos else ""
    return {
        "run": _folder(row),
        "settings": " ".join([row.head, *_settings(row)]),
        "seeds": len(row.runs),
        "encoder": row.encoder,
        "scored on": f"{row.store} {row.split}{folds}{caveat}",
        "videos": f"{row.videos} of {row.listed}",
        **_figures(row),
        "F1": _spread(row.f1, 2),
        "against": _name(result.rows[difference.against]) if difference else "-",
        "MAE difference": _signed(difference.mae, difference.mae_interval, 3) + on_videos
        if difference
        else "-",
        "OBO difference": _signed(difference.obo, difference.obo_interval, 2) + on_videos
        if difference
        else "-",
        "constant": pair(row.constant),
        "rule": pair(row.first_cycle_rule),
        "builtin": pair(row.builtin) + (_NOT_HELD_OUT if row.builtin and row.builtin_saw else ""),
    }


def _figures(scores: ComparedRuns | ActionScore | Score) -> dict[str, str]:
    return {name: _spread(getattr(scores, name.lower()), n) for name, n in _DIGITS.items()}


def _identity(row: ComparedRuns) -> dict[str, object]:
    settings = " ".join(_settings(row))
    cells = {"run": _folder(row), "head": row.head, "settings": settings, "seeds": len(row.runs)}
    return cells | {name: getattr(row, name) for name in ("encoder", "store", "labels", "split")}


def _means_and_deviations(scores: ComparedRuns | ActionScore, *names: str) -> dict[str, object]:
    cells: dict[str, object] = {}
    for name in names:
        spread = getattr(scores, name)
        cells |= {name: spread and spread.mean, f"{name}_deviation": spread and spread.deviation}
    return cells


def _numbers(row: ComparedRuns, result: Comparison) -> dict[str, object]:
    cells = _identity(row) | {name: getattr(row, name) for name in ("folds", "videos", "listed")}
    cells["held_out"] = row.is_held_out
    cells |= _means_and_deviations(row, "mae", "obo", "rmse", "f1")
    difference = row.difference
    cells |= {
        "against": difference and _name(result.rows[difference.against]),
        "paired": difference and difference.videos,
    }
    for name in ("mae", "obo"):
        low, high = getattr(difference, f"{name}_interval", None) or (None, None)
        cells[f"{name}_difference"] = getattr(difference, name, None)
        cells |= {f"{name}_difference_low": low, f"{name}_difference_high": high}
    baselines = {"constant": row.constant, "rule": row.first_cycle_rule, "builtin": row.builtin}
    for name, score in baselines.items():
        cells |= {f"{name}_mae": score and score.mae, f"{name}_obo": score and score.obo}
    cells["builtin_held_out"] = row.builtin and not row.builtin_saw
    return cells | {"notes": " ".join(row.notes)}


def _notes(result: Comparison) -> list[str]:
    runs_by_note = defaultdict(list)
    for row in result.rows:
        for note in row.notes:
            runs_by_note[note].append(_folder(row))
    return [f"{first_few(runs)}: {note}" for note, runs in runs_by_note.items()]


def _difference_note(result: Comparison) -> list[str]:
    if not (references := sorted({r.difference.against for r in result.rows if r.difference})):
        return []
    other = "the row named under 'against'" if references[1:] else _name(result.rows[references[0]])
    return [f"A difference is the row minus {other}, with its paired 95% interval."]


def _name(row: ComparedRuns) -> str:
    """builtin may have a row for each store and split, so its name includes them."""
    return f"{BUILTIN} on {row.store} {row.split}" if row.runs == [BUILTIN] else _folder(row)


def _folder(row: ComparedRuns) -> str:
    """A row that averages several seeds is not named after one of them."""
    return _SEED.sub("", row.runs[0]) if row.runs[1:] else row.runs[0]


def _settings(row: ComparedRuns) -> list[str]:
    return [f"{name}={value}" for name, value in row.settings.items()]


def _spread(spread: Spread | float | None, digits: int) -> str:
    parts = [spread.mean, spread.deviation] if isinstance(spread, Spread) else [spread]
    return " ± ".join(figure(part, digits) for part in parts if part is not None) or "-"


def _signed(value: float | None, bounds: Interval | None, digits: int) -> str:
    if value is None:
        return "-"
    middle, *ends = (f"{number:+z.{digits}f}" for number in (value, *(bounds or ())))
    return f"{middle} ({' to '.join(ends)})" if ends else middle
