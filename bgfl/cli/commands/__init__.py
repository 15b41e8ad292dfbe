"""Each module has an `app` with its commands, and imports what they need only when one runs, so `--help` is quick."""
