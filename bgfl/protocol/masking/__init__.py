"""Sums of updates that hide their terms. `docs/masking.md` gives the protocol and its reasons."""
