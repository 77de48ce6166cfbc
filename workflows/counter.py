"""The one way to count: `predict`, `live`, `review` and first-cycle proposals all use `Counter`.

Torch is imported only when there are features to make or to count, so that decoding can start
while it loads.
"""

import functools
from collections.abc import Iterator
from contextlib import closing
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from data import defaults
from data.errors import UsageError, VideoError, nearest_hint
from data.prediction import Prediction, Predictions
from data.records import Crop, Problem
from data.sets import checked_prediction
from data.sources.reading import AnyPath
from data.store.store import open_store
from data.support.console import log
from data.support.imports import large_imports
from data.support.words import first_few
from heads.inputs.features import VideoFeatures
from heads.runs.model import Model
from heads.runs.run import open_run
from workflows.arrays import Signal
from workflows.features import EncoderOptions, Examined, FeatureExtractor
from workflows.inputs import CountOptions, Hint, Input, Inputs, open_inputs
from workflows.naming.vocabulary import Names, read_names, spelling
from workflows.outputs.files import Counted, Outputs
from workflows.proposals import with_first_cycles

if TYPE_CHECKING:
    from extract.encoders.image_text import ImageTextModel
    from workflows.naming.namer import Namer
    from workflows.streaming.stream import Stream


class Counter:
    """Counts repetitions. It loads its networks once, on first use, and threads may share it.

    `run` is a trained run's folder, or the counter that ships with the package. The other options
    are those of `pipeline predict`.
    """

    def __init__(
        self,
        run: AnyPath | Model = defaults.BUILTIN,
        *,
        encoder: str | None = None,
        weights: AnyPath | None = None,
        device: str | None = None,
        precision: str = "auto",
    ) -> None:
        self._encoding = EncoderOptions(encoder, weights, device, precision)
        self.model = (
            run if isinstance(run, Model) else open_run(str(run), self._encoding.head_device)
        )

    def count(self, source: Any, fps: float | None = None, **options: Any) -> Prediction:
        """Count one video or signal, or raise `PipelineError` if it cannot be counted.

        `source` is a path, bytes or a binary file; frames of unsigned integers, as an array or an
        iterable; or floats with a row for each sample. Arrays need `fps`. The options are those
        of `predict`.
        """
        counting, files = _split_options({"fps": fps, **options})
        with open_inputs(source, counting) as inputs:
            if (rows := len(inputs.dataset.rows)) > 1:
                raise UsageError(f"{inputs.dataset.name} holds {rows} videos. Use predict.")
            result = self.count_inputs(inputs, **files)
        for problem in result.failed:
            raise VideoError(problem.describe())
        return result.predictions[0]

    def predict(
        self,
        sources: Any = (),
        *,
        store: AnyPath | None = None,
        labels: str | None = None,
        **options: Any,
    ) -> Predictions:
        """Count videos, or a store's features. Those that fail are in `.failed`.

        The options are those of `pipeline predict`, with underscores: `first_cycle`, `start`,
        `end`, `crop`, `fps`, `repeats`, `report`, `csv` and so on.
        """
        counting, files = _split_options(options)
        has_no_sources = sources is None or (isinstance(sources, list | tuple) and not sources)
        if bool(store) != has_no_sources:
            raise UsageError("Name videos to count, or a store with --store, but not both.")
        if store:
            return self._count_store(store, labels, counting, files)
        with open_inputs(sources, counting) as inputs:
            return self.count_inputs(inputs, **files)

    def count_inputs(self, inputs: Inputs, **files: Any) -> Predictions:
        """`predict`, for sources that are open already. `files` are the options of `Outputs`."""
        options = inputs.options
        if options.propose_first_cycles and not self.model.needs_first_cycle:
            raise UsageError("This run needs no first cycle. Leave out --propose-first-cycles.")
        outputs = Outputs(self.model, inputs.dataset.rows, inputs.sources, **files)
        count = functools.partial(self._count_video, options)
        results = self._extractor.process(inputs, count, self._with_first_cycles)
        if options.needs_pictures:
            if any(isinstance(array, Signal) for array in inputs.arrays.values()):
                raise UsageError("--names and --action look at videos. A signal has no pictures.")
            results = map(self.namer(options.names, options.action).apply, results)
        return self._collect(results, outputs, options)

    def stream(
        self,
        fps: float,
        *,
        crop: str | Crop | None = None,
        measures: bool = True,
        first_cycle: Hint | None = None,
    ) -> "Stream":
        """Count frames that are pushed one at a time, at `fps` frames a second."""
        from workflows.streaming.stream import Stream

        return Stream(self.model, self._extractor.encoder, fps, crop, measures, first_cycle)

    def namer(self, names: Names, action: str | None = None) -> "Namer":
        """Check the options and fetch their model, so that a fault shows before any counting."""
        if action is not None and not spelling(action):
            raise UsageError(f"--action '{action}' has no words. Write a few, such as push-ups.")
        listed = bool(names) if isinstance(names, bool | None) else read_names(names)
        with large_imports():
            from workflows.naming.namer import Namer

            return Namer(self._image_text_model, listed, action)

    def close(self) -> None:
        """End the encoder's threads. They start again if the counter is used again."""
        if "_extractor" in vars(self):
            self._extractor.encoder.close()

    @functools.cached_property
    def _extractor(self) -> FeatureExtractor:
        return FeatureExtractor(self.model, self._encoding)

    @functools.cached_property
    def _image_text_model(self) -> "ImageTextModel":
        from extract.encoders.image_text import ImageTextModel
        from extract.engine.runner import fastest_precision

        device, precision = self.model.head.device, self._encoding.precision
        return ImageTextModel(
            device, fastest_precision(device) if precision == "auto" else precision
        )

    def _count_store(
        self, location: AnyPath, labels: str | None, options: CountOptions, files: dict[str, Any]
    ) -> Predictions:
        if options.needs_videos or self._encoding.encoder or files.get("overlay") is not None:
            raise UsageError(
                "Hints, parts, frame rates, encoders and overlays need the videos, not --store."
            )
        if options.needs_pictures:
            raise UsageError("--names and --action look at the videos. A store has no pictures.")
        store = open_store(location, labels)
        self.model.require_features_of(store)
        videos = store.videos()
        outputs = Outputs(self.model, videos, **files)
        with large_imports():
            from heads.counting import count_each_stored

        count = functools.partial(self._count_video, options, None)
        result = self._collect(
            count_each_stored(self.model, store, videos, count), outputs, options
        )
        for note in self.model.caveats(store) if result.predictions else []:
            log.warning("%s", note)
        return result

    def _with_first_cycles(self, inputs: Inputs, examined: Examined) -> Examined:
        if not self.model.needs_first_cycle:
            return examined
        builtin = Counter(device=self._encoding.device, precision=self._encoding.precision)
        return with_first_cycles(self.model, builtin, inputs, examined)

    def _count_video(
        self, options: CountOptions, one: Input | None, features: VideoFeatures
    ) -> Counted:
        video = features.video
        if options.corrected and (checked := checked_prediction(video)):
            if options.measures:
                from heads.measures.poses import poses_of
                from heads.measures.sets import measured

                poses = poses_of(features, (0, 0, 1, 1))
                subject = measured(checked, poses, video.span, video.time_scale, is_checked=True)
                checked = checked.with_subjects([subject])
            return Counted(checked, features, one)
        with large_imports():
            from heads.counting import count_features, labelled_hints, slowdown_of

            _ = self.model.head
        hints = labelled_hints(self.model, video, True if options.first_cycles else None)
        hints, encode_region = list(one.hints) if one and one.hints else hints, None
        if one and not isinstance(one.source, Signal):
            encode_burst = functools.partial(self._extractor.of_burst, one)
            slowdown = slowdown_of(self.model, features, hints, encode_burst)
            if slowdown > video.counting_scale:
                features = self._extractor.slowed(one, slowdown, options.measures)
            features = replace(features, slowdown=slowdown)
            encode_region = functools.partial(self._extractor.of_region, one, slowdown)
        prediction = count_features(
            self.model, features, hints, options.repeats, encode_region, options.measures
        )
        return Counted(prediction, features, one)

    def _collect(
        self, results: Iterator[Counted | Problem], outputs: Outputs, options: CountOptions
    ) -> Predictions:
        for one in results:
            outputs.add(one)
        result = outputs.write()
        predicted = [one.id for one in result.predictions if not one.corrected]
        if options.corrected and predicted:
            log.warning(
                "These were predicted, for lack of a checked count: %s.", first_few(predicted)
            )
        return replace(result, device=str(self.model.head.device) if result.predictions else None)


def count(video: Any, run: AnyPath = defaults.BUILTIN, **options: Any) -> Prediction:
    """Count one video or signal. It takes the options of `Counter` and of `Counter.count`."""
    with closing(_pop_counter(run, options)) as counter:
        return counter.count(video, **options)


def predict(sources: Any = (), run: AnyPath = defaults.BUILTIN, **options: Any) -> Predictions:
    """Count videos or a store. It takes the options of `Counter` and of `Counter.predict`."""
    with closing(_pop_counter(run, options)) as counter:
        return counter.predict(sources, **options)


def _pop_counter(run: AnyPath, options: dict[str, Any]) -> Counter:
    """Make a counter from the options that `Counter` takes, and remove them from `options`."""
    names = options.keys() & {one.name for one in fields(EncoderOptions)}
    return Counter(run, **{name: options.pop(name) for name in names})


def _split_options(options: dict[str, Any]) -> tuple[CountOptions, dict[str, Any]]:
    """Split the options into those that say how to count and those that name output files."""
    files = {name: options.pop(name) for name in options.keys() & Outputs.OPTIONS}
    for name in options.keys() - {one.name for one in fields(CountOptions)}:
        valid = [*Outputs.OPTIONS, *(one.name for one in fields(CountOptions))]
        raise UsageError(f"There is no option '{name}'. {nearest_hint(name, valid)}")
    return CountOptions(**options), files
