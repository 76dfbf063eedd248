"""Numbered versions for TF Serving: gates, the log that decides, retention and mirrors."""
