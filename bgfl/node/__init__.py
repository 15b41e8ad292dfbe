"""The daemon that a site runs."""
