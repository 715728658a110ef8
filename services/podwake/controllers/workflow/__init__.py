"""Runs and follows Argo workflows."""
