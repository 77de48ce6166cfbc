"""A project: a pipeline.yaml, and the stages that bring its stores, runs and scores up to date."""
