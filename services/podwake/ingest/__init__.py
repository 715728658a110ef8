"""Turns list and watch into the log."""
