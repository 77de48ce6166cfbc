"""The `pipeline` command and the Python entry points: wiring of the two stages, and no numerics.

Slow imports stand inside the functions, so that `pipeline --help` does not wait for them.
"""

# ruff: noqa: E402
from __future__ import annotations

from collections.abc import Generator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

for _package in ("data", "extract", "heads", "workflows"):
    _found = getattr(find_spec(_package), "origin", None)
    if _found and Path(_found).resolve().parent.parent != Path(__file__).resolve().parent:
        raise ImportError(
            f"{_found} hides repcount-pipeline's own package '{_package}'. Rename it, or work "
            "from another folder."
        )

from data import cli as data_cli
from data.errors import UsageError, VideoError
from data.support.commands import Program
from data.support.console import emit, json_option, source_options
from extract import cli as extract_cli
from heads import cli as heads_cli
from workflows.demo import cli as demo_cli
from workflows.options import counting_options, with_sources_freed
from workflows.project import cli as project_cli
from workflows.project import run as run
from workflows.project import status as status
from workflows.proposals import Proposer, proposing
from workflows.review.cli import review_command
from workflows.streaming import cli as live_cli

if TYPE_CHECKING:
    from threading import Event

    from data.sources.reading import AnyPath
    from data.sources.rows import Dataset
    from heads.prediction import Prediction, Predictions
    from workflows.choices import Hint
    from workflows.review.playback import Playback
    from workflows.streaming.events import Event as LiveEvent


def count(video: AnyPath, run: AnyPath = "builtin", **options: Any) -> Prediction:
    """Count one video: see `.count`, `.tempo`, `.confidence`, `.repetitions`, `.sets`, `.subjects`.

    It takes the options of `predict`, and raises `PipelineError` if the video cannot be counted.
    """
    result = predict([video], run, only_one=True, **options)
    for problem in result.failed:
        raise VideoError(f"{problem.id}: {problem.reason}")
    return result.predictions[0]


def predict(
    sources: AnyPath | Sequence[AnyPath] | Dataset = (),
    run: AnyPath = "builtin",
    *,
    store: AnyPath | None = None,
    labels: str | None = None,
    first_cycle: Hint | Sequence[Hint] | None = None,
    first_cycles: AnyPath | None = None,
    propose_first_cycles: bool = False,
    start: str | int | None = None,
    end: str | int | None = None,
    crop: str | tuple[int, int, int, int] | None = None,
    videos: AnyPath | None = None,
    fps: float | None = None,
    repeats: bool = False,
    corrected: bool = False,
    encoder: str | None = None,
    weights: AnyPath | None = None,
    precision: str = "auto",
    device: str | None = None,
    report: AnyPath | None = None,
    overlay: AnyPath | None = None,
    csv: AnyPath | None = None,
    manifest: AnyPath | None = None,
    only_one: bool = False,
) -> Predictions:
    """Count videos, or a store's features. Those that fail are in `.failed`."""
    from data.store.store import open_store
    from heads.runs.run import open_run
    from workflows.choices import Choices
    from workflows.fresh import Fresh, encoding_for
    from workflows.outputs.glimpses import glimpses
    from workflows.outputs.overlay import illustrator
    from workflows.outputs.writing import Counting, Outputs

    choices = Choices(first_cycle, first_cycles, start, end, crop)
    if bool(sources) == bool(store):
        raise UsageError("Name videos to count, or a store with --store, but not both.")
    if store and (choices or propose_first_cycles or encoder or overlay is not None):
        raise UsageError("Hints, parts, encoders and overlays need the videos, not --store.")
    outputs = Outputs.claimed(report, csv, manifest)
    model = open_run(str(run), (device or "auto").split(",")[0])
    if store:
        return Counting(model, outputs, repeats, corrected).of(open_store(store, labels))

    dataset = choices.read(sources, videos, only_one)
    illustrate = illustrator(dataset.rows, overlay)
    encoding = encoding_for(model, encoder, str(weights) if weights else None)
    propose = Proposer(predict, precision, device, repeats) if propose_first_cycles else None
    fresh = Fresh(dataset, model.plan, *encoding, precision, device, fps, propose)
    with fresh.features() as found:
        seeing = fresh, illustrate, partial(glimpses, fresh.files)
        return Counting(model, outputs, repeats, corrected, choices.hints, *seeing).of(*found)


def live(
    source: AnyPath | int,
    *,
    crop: str | tuple[int, int, int, int] | None = None,
    timeout: float = live_cli.TIMEOUT,
    stop: Event | None = None,
    precision: str = "auto",
    device: str | None = None,
) -> Generator[LiveEvent, None, None]:
    """Count a camera, a stream or a pipe as frames arrive. Setting `stop` asks for the totals."""
    from workflows.choices import read_crop
    from workflows.streaming.feed import open_feed

    region = None if crop is None else read_crop(crop)
    with open_feed(str(source), region, timeout, stop, device, precision) as feed:
        from workflows.streaming.counting import count_live

        yield from count_live(feed)


def _playback(path: Path) -> Playback:
    from workflows.review.playback import Playback

    return Playback(path)


@click.group(
    cls=Program, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="repcount-pipeline")
def main() -> None:
    """Count repeated actions in video.

    \b
    For a count:    pipeline predict workout.mp4
    To label:       pipeline review videos/
    To train:       pipeline extract labels.csv, then pipeline train
    To look around: pipeline demo
    """


for _command in (
    *(proposing(extract_cli.extract, predict), extract_cli.dataset, data_cli.store),
    *(heads_cli.train, heads_cli.evaluate, heads_cli.compare, heads_cli.report, heads_cli.cost),
    review_command(predict, _playback, extract_cli.encoder_option, extract_cli.encoder_options),
    *(project_cli.init, project_cli.status, project_cli.run, demo_cli.demo),
    live_cli.live_command(live, extract_cli.device_options),
):
    main.add_command(_command)


@main.command("predict")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@counting_options
@source_options
@extract_cli.encoder_option
@extract_cli.encoder_options
@json_option
def _predict(as_json: bool, **options: Any) -> None:
    """Count repetitions, with the start and end of each."""
    from heads.summaries import predictions_text

    result = predict(**with_sources_freed(options))
    emit(result, predictions_text(result), as_json, failed=bool(result.failed))


if __name__ == "__main__":
    main()
