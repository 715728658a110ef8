"""Argo's workflow semantics as pure functions. `advance.advance` is the way in."""
