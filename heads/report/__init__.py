"""Reports on a run: a self-contained HTML page, and the cost of its head."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from heads.report.run_page import write_run_report

__all__ = ["write_run_report"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that asking whether a report is fresh loads no torch.
    if name in __all__:
        from heads.report import run_page

        return getattr(run_page, name)
    raise AttributeError(name)
