"""Why a pod went, and what holds one that is terminating."""
