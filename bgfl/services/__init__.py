"""The programs that a real site runs, and keeping them alive."""
