"""Self-contained HTML pages about a run."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heads.report.pages import write_run_report

__all__ = ["write_run_report"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that asking whether a report is fresh loads no torch.
    if name in __all__:
        from heads.report import pages

        return getattr(pages, name)
    raise AttributeError(name)
