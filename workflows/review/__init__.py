"""`pipeline review`: a local page on which counts are checked and corrected."""
