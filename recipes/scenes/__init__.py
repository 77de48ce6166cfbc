"""Fitting the classifiers of `heads/scenes/`. See "Sets and subjects" in ../README.md."""
