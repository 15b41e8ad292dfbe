"""Publishes a task, groups its nodes and exports the result."""
