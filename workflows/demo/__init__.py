"""`pipeline demo`: a project on drawn clips."""
