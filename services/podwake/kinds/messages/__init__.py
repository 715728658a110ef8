"""Parses the messages of Kubernetes and its add-ons into categories, numbers and object names.

A message is free text and may quote a secret, so it is never copied. Each module here has tables of
the forms that one group of components writes.
"""
