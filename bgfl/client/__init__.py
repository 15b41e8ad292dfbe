"""The Python API, and the views that it answers with."""
