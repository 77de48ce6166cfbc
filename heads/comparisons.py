"""A comparison as text, CSV, Markdown or LaTeX."""

from collections import defaultdict

from data.support import markup, outputs
from data.support.console import lines, log, table
from data.support.words import first_few
from heads.catalog import BUILTIN
from heads.evaluation.comparison import ComparedRuns, Comparison, Spread
from heads.evaluation.metrics import Interval
from heads.evaluation.summary import figure, pair


def comparison_text(result: Comparison, form: str = "text") -> str:
    """`form` is one of TABLE_FORMATS. CSV has a column for each number, and rounds none."""
    if not result.rows:
        return ""
    skipped = [f"Skipped {problem.id}: {problem.reason}" for problem in result.skipped]
    if form == "csv":
        for note in skipped:
            log.warning("%s", note)
        numbers = [_numbers(row, result) for row in result.rows]
        text = outputs.as_csv([list(numbers[0]), *(list(row.values()) for row in numbers)])
        return "\n".join(text.splitlines())
    header, rows = _columns(result)
    notes = _notes(result) + skipped
    if form == "text":
        return "\n\n".join(filter(None, [table(header, rows), lines(*notes)]))
    return {"markdown": markup.as_markdown, "latex": markup.as_latex}[form](header, rows, notes)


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
        "builtin": any(row.builtin for row in rows) and all(r.runs != [BUILTIN] for r in rows),
    }
    cells = [_cells(row, result) for row in rows]
    header = [name for name in cells[0] if is_needed.get(name, True)]
    return header, [[row[name] for name in header] for row in cells]


def _cells(row: ComparedRuns, result: Comparison) -> dict[str, object]:
    difference = row.difference
    folds = f", {row.folds} folds" if row.folds > 1 else ""
    caveat = "" if row.is_held_out else " (not held out)"
    on_videos = f" on {difference.videos}" if difference and difference.videos < row.videos else ""
    return {
        "run": row.runs[0],
        "settings": " ".join([row.head, *_settings(row)]),
        "seeds": len(row.runs),
        "encoder": row.encoder,
        "scored on": f"{row.store} {row.split}{folds}{caveat}",
        "videos": f"{row.videos} of {row.listed}",
        "MAE": _spread(row.mae, 3),
        "OBO": _spread(row.obo, 2),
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
        "builtin": pair(row.builtin),
    }


def _numbers(row: ComparedRuns, result: Comparison) -> dict[str, object]:
    cells: dict[str, object] = {
        "run": row.runs[0],
        "head": row.head,
        "settings": " ".join(_settings(row)),
        "seeds": len(row.runs),
    }
    for name in ("encoder", "store", "labels", "split", "folds", "videos", "listed"):
        cells[name] = getattr(row, name)
    cells["held_out"] = row.is_held_out
    for name, spread in (("mae", row.mae), ("obo", row.obo), ("f1", row.f1)):
        cells |= {name: spread and spread.mean, f"{name}_deviation": spread and spread.deviation}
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
    return cells | {"notes": " ".join(row.notes)}


def _notes(result: Comparison) -> list[str]:
    runs_by_note = defaultdict(list)
    for row in result.rows:
        for note in row.notes:
            runs_by_note[note].append(row.runs[0])
    notes = [f"{first_few(runs)}: {note}" for note, runs in runs_by_note.items()]
    if references := sorted({row.difference.against for row in result.rows if row.difference}):
        other = (
            "the one that it is against" if references[1:] else _name(result.rows[references[0]])
        )
        notes.insert(0, f"A difference is the row less {other}, with its paired 95% interval.")
    return notes


def _name(row: ComparedRuns) -> str:
    """builtin may have a row for each store and split, so its name includes them."""
    return f"{BUILTIN} on {row.store} {row.split}" if row.runs == [BUILTIN] else row.runs[0]


def _settings(row: ComparedRuns) -> list[str]:
    return [f"{name}={value}" for name, value in row.settings.items()]


def _spread(spread: Spread | None, digits: int) -> str:
    parts = [spread.mean, spread.deviation] if spread else []
    return " ± ".join(figure(part, digits) for part in parts if part is not None) or "-"


def _signed(value: float | None, bounds: Interval | None, digits: int) -> str:
    if value is None:
        return "-"
    middle, *ends = (f"{number:+z.{digits}f}" for number in (value, *(bounds or ())))
    return f"{middle} ({' to '.join(ends)})" if ends else middle
