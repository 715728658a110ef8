"""Why a workload has the pods that it has."""
