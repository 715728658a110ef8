"""Artifacts. The engine only works out where each one is; the step's pod moves the data.

`binding` gives nodes their artifacts, `repository` finds the default place for them, `transfers`
adds the containers that fetch and store them, with commands from `stores`, and `collection` deletes
them.
"""
