"""The format versions of stores and runs."""

from data.errors import PipelineError


def require_readable(what: object, version: int, newest: int) -> None:
    if version > newest:
        raise PipelineError(
            f"{what} has format version {version}, newer than the {newest} that this release "
            "reads. Upgrade the package."
        )
