"""pipeline.yaml, its stages, and whether they are fresh."""
