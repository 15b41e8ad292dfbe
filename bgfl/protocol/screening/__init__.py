"""Which updates are kept, and what each does to its member's credit."""
