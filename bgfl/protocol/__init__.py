"""The rules, as pure functions and typed records."""
