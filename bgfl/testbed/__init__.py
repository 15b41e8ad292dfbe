"""A local consortium of real processes."""
