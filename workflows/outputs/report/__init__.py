"""The page that `predict --report` writes, for a coach or a clinician."""
