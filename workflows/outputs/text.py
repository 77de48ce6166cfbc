"""Predictions as text for a terminal."""

from data.prediction import (
    Agreement,
    ExemplarMatch,
    Prediction,
    Predictions,
    Set,
    SetSummary,
    Subject,
    headline,
)
from data.support.console import lines, table
from data.support.words import counted

_NOTABLE_TREND = 0.1


def predictions_text(result: Predictions) -> str:
    """Each video's count, doubts, sets and subjects. A lone video also lists its repetitions."""
    parts = [lines(_first_line(one), *_details(one)) for one in result.predictions]
    if len(parts) == 1 and result.predictions[0].sets:
        parts.append(_repetitions_table(result.predictions[0]))
    if result.agreement and result.agreement.videos > 1:
        parts.append(_agreement_text(result.agreement))
    if result.predictions and result.device:
        parts.append(f"Device: {result.device}.")
    return "\n".join(parts + [lines(f"Failed: {p.describe()}") for p in result.failed])


def agreement_figures(found: Agreement) -> dict[str, str]:
    """Each figure by its name. One that is undefined is left out."""
    figures = {
        "Bias": f"{found.bias:+.2f}",
        "95% limits of agreement": found.limits and "{:+.2f} to {:+.2f}".format(*found.limits),
        "Mean absolute error": f"{found.mean_absolute_error:.2f}",
        "ICC(2,1)": None if found.icc is None else f"{found.icc:.3f}",
        "Exact": f"{found.exact:.0%}",
        "Within one": f"{found.within_one:.0%}",
    }
    return {name: figure for name, figure in figures.items() if figure}


def measures_line(one: SetSummary) -> list[str]:
    """Return a set's measures as one line, or no line if under two repetitions were measured."""
    if one.duration_cv is None:
        return []
    halts = counted(one.halts, "halt") if one.halts else "no halts"
    rate = f"The mean rate is {one.mean_rate:g} a minute, with {halts}."
    return [" ".join([*_trends(one), f"Durations vary by {one.duration_cv:.0%}.", rate])]


def _trends(one: SetSummary) -> list[str]:
    """Whether a set got smaller or slower, in a sentence, if that is known."""
    kept, changes = [], []
    for trend, quality, less, more in [
        (one.range_trend, "size", "got {:.0%} smaller", "got {:.0%} larger"),
        (one.duration_trend, "speed", "took {:.0%} less time", "took {:.0%} more time"),
    ]:
        if trend is not None and abs(trend) >= _NOTABLE_TREND:
            changes.append((less if trend < 0 else more).format(abs(trend)))
        elif trend is not None:
            kept.append(quality)
    parts = [f"kept their {' and '.join(kept)}"] if kept else []
    parts += [" and ".join(changes)] if changes else []
    return [f"From first to last, the repetitions {' but '.join(parts)}."] if parts else []


def _first_line(one: Prediction) -> str:
    labelled = "" if one.labelled is None or one.corrected else f"; labelled {one.labelled}"
    return f"{one.id}: {headline(one)}{labelled}"


def _agreement_text(found: Agreement) -> str:
    title = f"Agreement over {found.videos:,} videos, in repetitions, predicted minus labelled:"
    figures = [f"{name}: {figure}" for name, figure in agreement_figures(found).items()]
    return lines(title, *_indented(figures))


def _details(prediction: Prediction) -> list[str]:
    shown = ["Its first cycle was proposed by builtin."] if prediction.proposed else []
    if not prediction.subjects[1:]:
        return _indented(shown + _notes(prediction))
    for number, subject in enumerate(prediction.subjects, start=1):
        place = f" (--crop {','.join(map(str, subject.region))})" if subject.region else ""
        shown += [f"Subject {number}{place}: {headline(subject)}", *_indented(_notes(subject))]
    return _indented(shown)


def _notes(subject: Subject) -> list[str]:
    notes = [f"Doubtful: {subject.doubt}"] if subject.doubt else []
    notes += [_exemplar_line(one) for one in subject.followed]
    notes += [f"Or {other.count}: {other.reason}" for other in subject.alternatives]
    if not subject.sets[1:] and not any(one.name for one in subject.sets):
        return notes + [line for one in subject.sets for line in measures_line(one)]
    for number, one in enumerate(subject.sets, start=1):
        notes += [_set_line(number, one), *_indented(measures_line(one))]
    return notes


def _exemplar_line(one: ExemplarMatch) -> str:
    name = f" ({one.name})" if one.name else ""
    change = f": {one.count} in place of {one.untaught}" if one.count != one.untaught else ""
    return f"Followed {one.exemplar}{name}, {one.start:.0f}s to {one.end:.0f}s{change}"


def _set_line(number: int, one: Set) -> str:
    action = f", {one.name}" if one.name else f", action {one.action}" if one.action else ""
    rest = f", then {one.rest:.1f}s of rest" if one.rest and round(one.rest) else ""
    return f"Set {number}{action}, {one.start:.1f}s to {one.end:.1f}s: {headline(one)}{rest}"


def _repetitions_table(subject: Subject) -> str:
    """A column in which nothing was measured is left out."""
    repetitions = subject.repetitions
    seconds = "{:.2f}s" if min(one.duration for one in repetitions) >= 0.1 else "{:.4f}s"
    forms = dict.fromkeys(["start", "end", "duration", "turn", "out", "back", "pause"], seconds)
    forms |= {"range": "{:.2f}"} | ({"set": "{}"} if subject.sets[1:] else {})
    columns = {"#": [str(number) for number in range(1, len(repetitions) + 1)]}
    for name, form in forms.items():
        values = [getattr(one, name) for one in repetitions]
        if any(value is not None for value in values):
            columns[name] = ["-" if value is None else form.format(value) for value in values]
    return table(list(columns), zip(*columns.values(), strict=True))


def _indented(texts: list[str]) -> list[str]:
    return [f"  {text}" for text in texts]
