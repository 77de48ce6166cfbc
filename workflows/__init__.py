"""Everything that needs both stages: counting, streaming, review and projects."""
