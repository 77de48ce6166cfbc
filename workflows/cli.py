"""The commands `predict`, `teach`, `extract` and `report`. Nothing here is slow to import."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from data import defaults
from data.support.console import (
    emit,
    json_option,
    labels_option,
    lines,
    plan_option,
    prune_option,
    replace_option,
    source_options,
    stacked,
    store_option,
)
from extract.cli import encoder_option, encoder_options, ray_option
from heads.cli import run_argument, scored_store_option, split_option

_IF_NO_VALUE = {"report": "counts.html", "overlay": "."}

_propose_option = click.option(
    "--propose-first-cycles",
    is_flag=True,
    help="Where nobody marked a first cycle, let builtin propose one.",
)
run_option = click.option(
    "--run", default=defaults.BUILTIN, help="A run's folder, or the built-in counter."
)
crop_option = click.option(
    "--crop", metavar="X,Y,W,H", help="Count only this region, in pixels of the upright picture."
)
measures_option = click.option(
    "--measures/--no-measures",
    default=True,
    help="Track the movement, to measure each repetition's timing and range.",
)
names_options = stacked(
    click.option("--names", is_flag=True, help="Name each set. It downloads a large model once."),
    click.option(
        "--name-list", metavar="LIST", help="Use your own names: 'squat,lunge', or a .txt file."
    ),
)
_counting_options = stacked(
    run_option,
    click.option("--store", help="Count this store's videos, and encode nothing."),
    labels_option,
    click.option(
        "--first-cycle",
        metavar="A-B",
        multiple=True,
        help="One repetition, as frames (0-35) or times (1s-2.4s). Repeat it for other actions.",
    ),
    _propose_option,
    click.option("--start", metavar="T", help="Count from this frame (120) or time (4s, 0:04)."),
    click.option("--end", metavar="T", help="Count up to this frame or time."),
    crop_option,
    click.option(
        "--repeats", is_flag=True, help="Count the likeliest rhythm, however faint it is."
    ),
    click.option(
        "--corrected", is_flag=True, help="Show a video's checked label in place of a prediction."
    ),
    measures_option,
    names_options,
    click.option("--action", metavar="TEXT", help="Count only what looks like this: 'push-ups'."),
    click.option(
        "--report",
        metavar="[FILE]",
        is_flag=False,
        flag_value=_IF_NO_VALUE["report"],
        help="Write an HTML page, by default counts.html.",
    ),
    click.option(
        "--overlay",
        metavar="[PATH]",
        is_flag=False,
        flag_value=_IF_NO_VALUE["overlay"],
        help="Write a copy with a running counter: to this file, or into this folder.",
    ),
    click.option("--csv", metavar="FILE", help="Write a row for each repetition: .csv or .xlsx."),
    click.option(
        "--summary", metavar="FILE", help="Write a row for each video and subject: .csv or .xlsx."
    ),
    click.option("--manifest", metavar="FILE", help="Write the counts as draft labels."),
)


@click.command()
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@_counting_options
@source_options
@encoder_option
@encoder_options
@json_option
def predict(as_json: bool, **options: Any) -> None:
    """Count repetitions, with the start and end of each.

    SOURCE is a video, a folder, a manifest, or a .npy array of frames or of a signal.
    """
    from workflows import counter
    from workflows.outputs.text import predictions_text

    options["names"] = pop_names(options)
    result = counter.predict(**_with_source_restored(options))
    emit(result.to_dict(), predictions_text(result), as_json, failed=bool(result.failed))


def pop_names(options: dict[str, Any]) -> bool | str:
    """Remove `--names` and `--name-list` from `options`, and return what Python calls `names`."""
    wanted, own = options.pop("names"), options.pop("name_list")
    return wanted if own is None else own


def _with_source_restored(options: dict[str, Any]) -> dict[str, Any]:
    """In `predict --overlay clip.mp4`, Click takes the only source for the option's value."""
    if options["sources"] or options["store"]:
        return options
    if options["report"] and Path(options["report"]).suffix.lower() not in defaults.PAGE_SUFFIXES:
        return options | {"sources": [options["report"]], "report": _IF_NO_VALUE["report"]}
    if options["overlay"] not in {None, _IF_NO_VALUE["overlay"]}:
        return options | {"sources": [options["overlay"]], "overlay": _IF_NO_VALUE["overlay"]}
    return options


@click.command()
@click.argument("labels")
@click.option(
    "--out", type=click.Path(path_type=Path), default=defaults.TAUGHT, help="The run's folder."
)
@click.option("--videos", help="The folder of the videos, if they are not beside the labels.")
@click.option("--force", is_flag=True, help="Replace a run that was trained on other videos.")
@encoder_option
@encoder_options
@json_option
def teach(as_json: bool, **options: Any) -> None:
    """Make a run that counts each action as its checked labels do.

    LABELS is a manifest with counts or cycles, such as the one that `review` saves.
    """
    from heads.training.summary import training_text
    from workflows import teaching

    result = teaching.teach(**options)
    emit(result, training_text(result), as_json)


def _parse_shard(_: click.Context, __: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[1]) >= int(match[2]):
        raise click.BadParameter("write I/N, with I from 0 to N - 1, such as 0/4.")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("source")
@store_option
@plan_option(defaults.DEFAULT_PLANS)
@click.option(
    "--grid",
    type=click.IntRange(1),
    help="Pool to N x N. By default the store's own, else the encoder's (3 for dense).",
)
@encoder_option
@encoder_options
@click.option(
    "--engine",
    type=click.Choice(defaults.ENGINES),
    default="tuned",
    help="For swin, mmaction2 is the slow reference.",
)
@source_options
@labels_option
@replace_option
@prune_option
@click.option("--split", metavar="S", help="Only this split.")
@click.option("--limit", type=click.IntRange(1), help="Only the first N videos.")
@click.option("--skip-missing", is_flag=True, help="Do not fail on videos that are not there.")
@click.option("--shard", metavar="I/N", callback=_parse_shard, help="Only part I of N, from 0.")
@ray_option
@_propose_option
@json_option
def extract(as_json: bool, propose_first_cycles: bool, **options: Any) -> None:
    """Encode videos into a feature store.

    SOURCE is a video, a folder of videos, a manifest or a benchmark's folder. Only what is new or
    changed is computed.
    """
    from extract import extraction

    if propose_first_cycles:
        from workflows import counter, proposals

        builtin = counter.Counter(device=options["device"], precision=options["precision"])
        options["propose"] = partial(proposals.propose_first_cycles, builtin)
    result = extraction.extract(extraction.ExtractRequest(**options))
    emit(result, result.describe(), as_json, failed=bool(result.failed))


@click.command()
@run_argument
@scored_store_option
@split_option
@labels_option
@click.option("--out", type=click.Path(path_type=Path), help="[default: RUN/report.html]")
@json_option
def report(as_json: bool, **options: Any) -> None:
    """Write one self-contained HTML page about RUN, by default the latest run."""
    from heads.report import write_run_report
    from workflows.outputs.report.thumbnails import frames_of

    path = write_run_report(**options, frames_of=frames_of)
    emit({"report": path}, lines(f"Wrote {path}"), as_json)
