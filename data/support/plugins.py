"""Plug-ins that other packages register as entry points."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from data.errors import PipelineError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints


class PluginError(PipelineError):
    """A plug-in is missing or broken. Other plug-ins can still be used."""


@dataclass(frozen=True)
class Plugins:
    noun: str  # `head` or `encoder`

    def names(self) -> list[str]:
        return sorted(self._points().names)

    def package_of(self, name: str) -> str:
        return " and ".join(sorted(p.dist.name for p in self._points().select(name=name) if p.dist))

    def load(self, name: str) -> Any:
        """Load one of `names`. Only entry points are loaded, so a config cannot name a module."""
        first, *others = self._points().select(name=name)
        with self.blaming(name):
            if others:
                raise ValueError("several packages register this name")
            return first.load()

    @contextmanager
    def blaming(self, name: str) -> Iterator[None]:
        """Turn any error in a plug-in's code into a message that names its package."""
        try:
            yield
        except (PipelineError, MemoryError):
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"The {self.noun} '{name}' of {self.package_of(name)} is broken "
                f"({type(error).__name__}: {error}). Repair, upgrade or uninstall that package."
            ) from error

    def _points(self) -> "EntryPoints":
        from importlib.metadata import entry_points  # `--help` does not wait for it.

        return entry_points(group=f"repcount_pipeline.{self.noun}s")
