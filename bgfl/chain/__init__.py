"""A typed client for the contracts."""
