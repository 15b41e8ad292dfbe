"""Folds the contracts' events into `state`. Nodes, the API and the audit all read the chain through this."""
