"""One task on a consortium that is made for it."""
