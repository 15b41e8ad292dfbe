"""Nodes that attack, or that are slow or offline."""
