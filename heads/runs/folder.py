"""A run's folder. If training is killed, it holds the old run or the new one, whole. No torch.

Training works in `unfinished/`. Renaming that to `finished/` is the moment at which the new run
replaces the old: readers prefer it, until its files have been copied to the run's folder.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from data import limits
from data.errors import DamagedError, PipelineError, require_readable
from data.support import files
from heads.runs.migration import upgrade_record
from heads.runs.records import FORMAT, FORMAT_VERSION, RunRecord

RECORD = "run.json"
BEST = "best.safetensors"
LAST = "last.safetensors"
EVALUATIONS = "evaluations"
REPORT = "report.html"
CURVES = "curves"
UNFINISHED = "unfinished"
_FOLD = re.compile(r"fold-\d+\.safetensors")
_FINISHED = "finished"
_DISCARDED = ".discarded"
_LOCK = ".lock"


class _Header(msgspec.Struct):
    format: str
    format_version: int


def weights_name(fold: int | None) -> str:
    """The file of a fold's weights, or of the run's own."""
    return f"fold-{fold}.safetensors" if fold else BEST


def inside(folder: Path, name: str) -> Path:
    """Return a subfolder to write in. A link is refused, because it could lead anywhere."""
    if (folder / name).is_symlink():
        raise PipelineError(f"{folder / name} is a link that leads out of the run. Remove it.")
    return folder / name


def current(folder: Path, name: str) -> Path:
    """Where one of the finished run's files is."""
    return (folder / _FINISHED if (folder / _FINISHED).is_dir() else folder) / name


def read_bounded(path: Path, limit: int = limits.METADATA_BYTES) -> bytes:
    if not path.is_file() or path.stat().st_size > limit:
        raise DamagedError(
            f"{path} is missing, or past the limit of {limit >> 20} MiB. Copy the run again."
        )
    return path.read_bytes()


def read_record(folder: Path) -> RunRecord | None:
    """The record of the finished run in a folder, if there is one."""
    path = current(folder, RECORD)
    if not path.exists():
        return None
    content = read_bounded(path)
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format != FORMAT:
            raise PipelineError(f"{path} is not the record of a run. Name another folder.")
        require_readable(folder, header.format_version, FORMAT_VERSION)
        return upgrade_record(msgspec.json.decode(content, type=RunRecord), folder)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DamagedError(
            f"{path} is damaged: {error}. Copy the run again, or train with --force."
        ) from error


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PipelineError(
            f"{folder} cannot be written: {error.strerror or error}. Make room, allow writing or "
            "name another --out, and run the command again."
        ) from error


@contextmanager
def training_in(folder: Path) -> Iterator[None]:
    """Lock a folder for training. It must be new, or hold a run."""
    from filelock import FileLock, Timeout

    if not _may_train_in(folder):
        raise PipelineError(f"{folder} holds other files. Name a new or empty folder with --out.")
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(inside(folder, _LOCK)).acquire(timeout=0)
        except Timeout:
            raise PipelineError(
                f"{folder} is being trained by another process. Wait, or name another --out."
            ) from None
        with lock:
            _install_finished(folder)
            yield


def _may_train_in(folder: Path) -> bool:
    if not folder.is_dir():
        return not os.path.lexists(folder)
    if (folder / RECORD).is_file() and FORMAT.encode() in read_bounded(folder / RECORD):
        return True
    # Without a valid record, only the lock file shows that training wrote these files.
    ours = {RECORD, BEST, LAST, EVALUATIONS, REPORT, CURVES, UNFINISHED, _FINISHED}
    return all(
        ((path.name in ours or _FOLD.fullmatch(path.name)) and (folder / _LOCK).exists())
        or ("=" in path.name and (path / _LOCK).exists())  # a run of a sweep
        for path in folder.glob("[!.]*")
    )


def runs_under(folder: Path) -> list[Path]:
    """The finished runs in a folder, at any depth: a run's folder may also hold a sweep's."""
    found = set()
    for path in folder.rglob(RECORD):
        run = path.parent
        if run.name in {UNFINISHED, _FINISHED, _DISCARDED} and (run.parent / _LOCK).exists():
            run = run.parent
        if current(run, RECORD).is_file():
            found.add(run)
    return sorted(found)


def publish(folder: Path, record: RunRecord, weights: Mapping[str, bytes]) -> None:
    """Replace the folder's run with a new one. `weights` maps file names to their contents."""
    staging = inside(folder, UNFINISHED)
    document = msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
    for name, content in (*weights.items(), (RECORD, document)):
        files.write_whole(staging / name, content)
    staging.rename(folder / _FINISHED)
    _install_finished(folder)


def _install_finished(folder: Path) -> None:
    finished, discarded = inside(folder, _FINISHED), inside(folder, _DISCARDED)
    shutil.rmtree(discarded, ignore_errors=True)
    if finished.is_dir():
        for name in _fold_files(folder):
            (folder / name).unlink()
        for name in (*_fold_files(finished), BEST, LAST, RECORD):
            files.write_whole(folder / name, read_bounded(finished / name, limits.ENTRY_BYTES))
        shutil.rmtree(finished.rename(discarded))


def _fold_files(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir() if _FOLD.fullmatch(path.name)]


def portable_location(location: str, folder: Path) -> str:
    """A store's location as a run records it: with no absolute path, user name or password."""
    if "://" in location:
        address = urlsplit(location)
        return f"{address.scheme}://{address.netloc.rpartition('@')[2]}{address.path}"
    store, folder = Path(location).expanduser().resolve(), folder.resolve()
    home = Path.home().resolve()
    if store.is_relative_to(home) and not folder.is_relative_to(home):
        return f"~/{store.relative_to(home).as_posix()}"
    try:
        return Path(os.path.relpath(store, folder)).as_posix()
    except ValueError:  # They are on two Windows drives.
        return store.name


def resolve_location(store: str, folder: Path) -> str:
    """Undo `portable_location`. A store in the working folder gets a relative path."""
    if "://" in store:
        return store
    path = Path.home() / store[2:] if store.startswith("~/") else folder / store
    path, here = path.resolve(), Path.cwd()
    return str(path.relative_to(here) if here in path.parents else path)
