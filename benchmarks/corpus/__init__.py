"""What `builtin` is trained and scored on: the real clips, and footage made from them."""
