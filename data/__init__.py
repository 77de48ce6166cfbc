"""Code that both stages share: records and labels, dataset readers, views and the store."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from data.store.store import open_store

__all__ = ["open_store"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `pipeline --help` does not wait for NumPy.
    if name == "open_store":
        from data.store.store import open_store

        return open_store
    raise AttributeError(name)
