"""A fingerprint of the code that can change a score, so that no version number needs raising.

The code is found by following imports from the scoring module and from the head's own modules.
Sources are only parsed, never imported, so this loads no torch.
"""

import ast
import functools
import importlib.util
from collections.abc import Iterator
from pathlib import Path

import msgspec

from data.support import cache
from heads.catalog import HEADS, blaming_plugin, spec_of
from heads.runs.records import fingerprint

_ROOT = Path(__file__).parents[2]
_SCORING_MODULE = "heads.evaluation.task"
_OUR_PACKAGES = "heads", "data"  # Stage two may import no others of ours.


class _Source(msgspec.Struct, frozen=True):
    code: str  # the fingerprint of a module, without its comments and docstrings
    imports: list[str]  # dotted names, each of a module or of something in a module
    strings: list[str]  # which may name files beside the module


@functools.cache
def code_fingerprint(head: str) -> str:
    with blaming_plugin(head):
        return fingerprint(sorted(scoring_files(head).values()))


def scoring_files(head: str) -> dict[Path, str]:
    """The files on which a head's scores depend, each with its fingerprint."""
    spec = spec_of(head)
    modules = [name.partition(":")[0] for name in (_SCORING_MODULE, spec.head, spec.settings)]
    waiting = [path for name in modules if (path := _file_of(name))]
    if head not in HEADS:  # A plug-in may load its files in any way, so all of them count.
        waiting += _package_files(spec.head.partition(":")[0].partition(".")[0])
    found: dict[Path, str] = {}
    while waiting:
        if (path := waiting.pop()) in found:
            continue
        if path.suffix != ".py":
            found[path] = fingerprint(path.read_bytes())
            continue
        source = _read_source(path)
        found[path] = source.code
        waiting += filter(None, map(_file_of, source.imports))
        waiting += [one for one in _files_in(path.parent) if one.name in source.strings]
    return found


@functools.cache
def _file_of(name: str) -> Path | None:
    """The module of ours that has a dotted name, or that holds the thing with that name."""
    if name.partition(".")[0] not in _OUR_PACKAGES:
        return None
    path = _ROOT.joinpath(*name.split("."))
    candidates = path.with_suffix(".py"), path / "__init__.py"
    return next(filter(Path.is_file, candidates), None) or _file_of(name.rpartition(".")[0])


@functools.cache
def _files_in(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.is_file()]


def _package_files(package: str) -> list[Path]:
    spec = importlib.util.find_spec(package)
    if spec is None:
        raise ModuleNotFoundError(f"No module named '{package}'")
    if not spec.submodule_search_locations:
        return [Path(f"{spec.origin}")]
    paths = (p for folder in spec.submodule_search_locations for p in Path(folder).rglob("[!.]*"))
    return [path for path in paths if path.is_file() and path.parent.name != "__pycache__"]


def _read_source(path: Path) -> _Source:
    """Parsing is slow enough to be felt in `pipeline status`, so its result is cached."""
    content = path.read_bytes()
    key = fingerprint(content + Path(__file__).read_bytes())
    if source := cache.recall("sources", key, _Source):
        return source
    tree = _WithoutDocumentation().visit(ast.parse(content, path))
    nodes = list(ast.walk(tree))
    constants = [node.value for node in nodes if isinstance(node, ast.Constant)]
    source = _Source(
        fingerprint(ast.unparse(tree)),
        [name for node in nodes for name in _imported_names(node)],
        [value for value in constants if isinstance(value, str) and value.isprintable()],
    )
    cache.remember("sources", key, source)
    return source


def _imported_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)


class _WithoutDocumentation(ast.NodeTransformer):
    """Removes docstrings, and the imports that only a type checker follows."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        is_for_types = isinstance(node.test, ast.Name) and node.test.id == "TYPE_CHECKING"
        return None if is_for_types else self.generic_visit(node)
