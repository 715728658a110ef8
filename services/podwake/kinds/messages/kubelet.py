"""What the kubelet writes in statuses and Events, and others write in a DisruptionTarget."""

from podwake.kinds.messages.forms import Forms

_REJECTED = r"(?:Pod (?:was rejected: )?)?"

POD_STATUS = Forms(
    ("empty-dir-limit", r'Usage of EmptyDir volume "<volume>" exceeds the limit "<$limit>"'),
    (
        "pod-storage-limit",
        r"Pod ephemeral local storage usage exceeds the total limit of containers <$limit>",
    ),
    (
        "container-storage-limit",
        r'Container <container> exceeded its local ephemeral storage limit "<$limit>"',
    ),
    (
        "node-pressure",
        r"The node was low on resource: <resource>\."
        r"(?: Threshold quantity: <$threshold>, available: <$available>\.)?"
        r"(?: Container <container> was using <$usage>, "
        r"(?:request is|which exceeds its request of) <$request>)?",
    ),
    ("node-condition", rf"{_REJECTED}The node had condition: \[?<condition>"),
    ("node-shutdown", r"Pod was terminated in response to imminent node shutdown"),
    ("node-shutting-down", rf"{_REJECTED}Pod was rejected as the node is shutting down"),
    ("deadline", r"Pod was active on the node longer than the specified deadline"),
    (
        "out-of-resource",
        rf"{_REJECTED}Node didn't have enough resource: <resource>"
        r"(?:, requested: <#requested>, used: <#used>, capacity: <#capacity>)?",
    ),
    ("node-affinity", rf"{_REJECTED}Predicate (?:NodeAffinity|MatchNodeSelector) failed"),
    ("host-port", rf"{_REJECTED}Predicate (?:NodePorts|PodFitsHostPorts) failed"),
    ("taint", rf"{_REJECTED}Predicate TaintToleration failed"),
    ("device-allocation", rf"{_REJECTED}Allocate failed due to"),
    ("rejected", r"Pod was rejected"),
    ("critical-pod-preemption", r"Preempted in order to admit critical pod"),
    ("node-lost", r"Node <node> which was running pod \S+ is unresponsive"),
)
"""status.message, and the Events that repeat it."""

DISRUPTION = Forms(
    *POD_STATUS.forms,
    ("critical-pod-preemption", r"Pod was preempted by Kubelet"),
    ("preemption", r"<scheduler>: preempting to accommodate a higher priority pod"),
)
"""The DisruptionTarget condition's message."""

_PULL_ERRORS = (
    ("image-platform", "no match for platform|no matching manifest"),
    ("image-rate-limit", "toomanyrequests|429 Too Many Requests|pull QPS exceeded"),
    ("image-denied", "pull access denied|[Uu]nauthorized|403 Forbidden|no basic auth|denied:"),
    ("image-not-found", "not found|manifest unknown|NotFound"),
    ("image-certificate", "x509:|tls:"),
    ("registry-unreachable", "no such host|i/o timeout|connection refused|is unreachable"),
    ("disk-full", "no space left on device"),
)

CONTAINER = Forms(
    ("back-off", r"back-off <delay> restarting failed container"),
    ("missing-key", r"(?:Error: )?couldn't find key \S+ in <kind> [-a-z0-9]+/<name>"),
    ("missing-secret", r'(?:Error: )?secrets? "<name>" not found'),
    ("missing-config-map", r'(?:Error: )?configmaps? "<name>" not found'),
    ("runs-as-root", r"(?:Error: )?container(?: has runAsNonRoot|'s runAsUser breaks non-root)"),
    ("image-not-present", r'Container image "[^"]*" is not present with pull policy of Never'),
    ("image-name", r"Failed to apply default image tag"),
    *(
        (category, rf"(?:Back-off pulling|[Ff]ailed to pull|rpc error|pull QPS).*?(?:{signs})")
        for category, signs in _PULL_ERRORS
    ),
    ("command-not-found", r"(?:Error: )?failed to (?>.*?exec: ).*?(?:not found|no such file)"),
    ("command-not-executable", r"(?:Error: )?failed to (?>.*?exec: ).*?permission denied"),
)
"""Why a container waits, or could not be started."""

_PROBE = r"<probe> probe (?:failed|errored[a-zA-Z ]*): ?"

EVENTS = Forms(
    ("probe-restart", r"Container <container> failed <probe> probe"),
    ("definition-changed", r"Container <container> definition changed"),
    ("resize-restart", r"Container <container> resize requires restart"),
    ("post-start-hook", r"FailedPostStartHook"),
    ("stopping", r"Stopping container <container>"),
    ("sandbox-changed", r"Pod sandbox changed"),
    ("probe-status", rf"{_PROBE}HTTP probe failed with statuscode: <#status>"),
    ("probe-refused", rf'{_PROBE}(?:Get "[^"]*": )?dial tcp \S+ connect: connection refused'),
    (
        "probe-timeout",
        rf'{_PROBE}(?:Get "[^"]*": )?(?:dial tcp \S+ i/o timeout|context deadline exceeded'
        r"|net/http: request canceled|command .*?timed out)",
    ),
    ("probe-failed", _PROBE),
    ("back-off", r"Back-off restarting failed container(?: <container>)?"),
    (
        "mount-missing",
        r'MountVolume\.SetUp failed for volume "<volume>" : <kind> "<name>" not found',
    ),
    ("mount-failed", r'MountVolume\.\w+ failed for volume "<volume>"'),
    ("multi-attach", r'Multi-Attach error for volume "<volume>"'),
    ("attach-failed", r'AttachVolume\.Attach failed for volume "<volume>"'),
    ("sandbox-network", r"Failed to create pod sandbox: .*?(?:network|CNI|cni)"),
    *POD_STATUS.forms,
    *CONTAINER.forms,
    ("reclaiming", r"Attempting to reclaim <resource>"),
    ("node-shutdown", r"Shutdown manager detected shutdown event"),
)

NODE_READY = Forms(
    ("node-shutdown", r".*?node is shutting down"),
    ("kubelet-silent", r"Kubelet (?:stopped posting|never posted) node status"),
    ("pleg", r".*?PLEG is not healthy"),
    ("network", r".*?(?:network not ready|NetworkReady=false)"),
    ("container-runtime", r".*?container runtime (?:is down|not ready|status check)"),
)
"""The message of a node's Ready condition."""
