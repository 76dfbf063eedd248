"""Numbered versions for a server: gates, the log that decides, retention and mirrors."""
