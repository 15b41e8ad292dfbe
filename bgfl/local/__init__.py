"""This machine's files, folders and memory."""
