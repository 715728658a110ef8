"""Reads the API server's audit log, from files or over HTTP, to learn who made each call."""
