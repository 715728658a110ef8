"""Stores every changed version of every object."""
