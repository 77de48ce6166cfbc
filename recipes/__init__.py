"""How the weights of `builtin` are made. See README.md. This folder is not in the wheel."""
