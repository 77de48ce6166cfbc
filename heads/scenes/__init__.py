"""Sets and subjects: who repeats what, where and when."""
