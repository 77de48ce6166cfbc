"""Whether a run, an evaluation or a report is up to date, judged by content. No torch."""

from pathlib import Path

from data.errors import PipelineError
from data.store.store import Store, open_store
from data.support.stage_status import FRESH, Freshness
from heads.catalog import BUILTIN
from heads.evaluation import Task
from heads.report.provenance import StoreOpener, contents_for, read_provenance
from heads.request import TrainRequest
from heads.runs.folder import REPORT, UNFINISHED, read_record
from heads.runs.run import with_labels
from heads.settings import validate
from heads.training import plan_training, why_stale

_UNTRAINED = Freshness("missing", "the run has not been trained")


def run_freshness(request: TrainRequest, store: Store | None = None) -> Freshness:
    validate(request)
    folder = request.folder
    try:
        record = read_record(folder)
        if record is None:
            interrupted = Freshness("missing", "training was interrupted, and will resume")
            return interrupted if (folder / UNFINISHED).is_dir() else _UNTRAINED
        store = with_labels(store or open_store(request.store), request.labels)
        reason = why_stale(folder, record, plan_training(request, store)[2])
    except PipelineError as error:
        reason = str(error)
    return Freshness("stale", reason) if reason else FRESH


def evaluation_freshness(
    run: Path, store: str | Store | None, split: str | None = None, labels: str | None = None
) -> Freshness:
    try:
        if str(run) != BUILTIN and read_record(Path(run)) is None:
            return _UNTRAINED
        task = Task.of(run, store, split, labels)
        if not (saved := task.saved()):
            return Freshness("missing", f"the split {task.test.split} has not been scored")
        reason = task.why_stale(saved)
    except PipelineError as error:
        reason = str(error)
    return Freshness("stale", reason) if reason else FRESH


def report_freshness(
    run: Path,
    store: str | Store | None = None,
    split: str | None = None,
    opener: StoreOpener = open_store,
) -> Freshness:
    """A report depends on the score that it shows, and on the run's other evaluations."""
    try:
        if read_record(run) is None:
            return _UNTRAINED
        if not (run / REPORT).is_file():
            return Freshness("missing", "it has not been written")
        if (
            read_provenance(run / REPORT)
            == contents_for(Task.of(run, store, split), opener).provenance
        ):
            return FRESH
    except PipelineError as error:
        return Freshness("stale", str(error))
    return Freshness("stale", "it shows another run, split or score")
