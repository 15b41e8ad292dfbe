"""Reading users' files, and choosing and encoding their columns."""
