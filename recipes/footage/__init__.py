"""Videos with known repetitions, made from real clips and from drawings."""
