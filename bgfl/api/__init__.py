"""The REST API, the dashboard, and the report that a run leaves."""
