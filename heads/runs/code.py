"""A fingerprint of the code and shipped weights that count, so that no version needs raising."""

import functools
import importlib.util
from pathlib import Path

from heads.catalog import blaming_plugin, spec_of
from heads.runs.records import fingerprint


@functools.cache
def code_fingerprint(head: str) -> str:
    """It covers every file of `heads`, and of the package that the head is from."""
    packages = {"heads", spec_of(head).head.partition(":")[0].partition(".")[0]}
    with blaming_plugin(head):
        return fingerprint(sorted(one for name in packages for one in _fingerprints(name)))


def _fingerprints(package: str) -> list[str]:
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise ModuleNotFoundError(f"No module named '{package}'")
    folders = spec.submodule_search_locations
    paths = (
        [p for f in folders for p in Path(f).rglob("[!.]*")]
        if folders
        else [Path(f"{spec.origin}")]
    )
    return [
        fingerprint(path.read_bytes())
        for path in paths
        if path.is_file() and path.parent.name != "__pycache__"
    ]
