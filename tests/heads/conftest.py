from head_helpers import project, quick_writes, trained_project  # noqa: F401
