"""Why a workflow failed, or what it waits for."""
