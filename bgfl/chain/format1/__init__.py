"""Reads the contracts of format 1. Nothing writes their tasks any more."""
