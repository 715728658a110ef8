"""What workload controllers, autoscalers and node add-ons write in conditions and Events."""

from podwake.kinds.messages.forms import Forms

_CREATING = r"(?:Error creating: |(?i:create) Pod \S+ in StatefulSet \S+ failed error: )?"
_FORBIDDEN = rf'{_CREATING}(?:pods|jobs\.batch) "[^"]*" is forbidden: '

_REFUSALS = (
    (
        "quota",
        rf"{_FORBIDDEN}exceeded quota: <quota>, requested: <resource>=<$requested>\S* "
        r"used: [^=]+=<$used>\S* limited: [^=]+=<$limit>",
    ),
    ("quota-needs-resources", rf"{_FORBIDDEN}failed quota: <quota>: must specify <resource>"),
    ("quota-unknown", rf"{_FORBIDDEN}status unknown for quota: <quota>"),
    ("limit-range", rf"{_FORBIDDEN}\[?(?:maximum|minimum) <resource> usage per \w+ is <$limit>"),
    ("pod-security", rf'{_FORBIDDEN}violates PodSecurity "<level>:'),
    ("security-context-constraint", rf"{_FORBIDDEN}unable to validate against any security"),
    ("policy", rf"{_FORBIDDEN}ValidatingAdmissionPolicy '<policy>'(?: with binding '<binding>')?"),
    ("policy", rf"""{_CREATING}pods "[^"]*" is invalid: : ValidatingAdmissionPolicy '<policy>'"""),
    ("service-account", rf"{_FORBIDDEN}error looking up service account [-a-z0-9]+/<name>"),
    ("priority-class", rf"{_FORBIDDEN}no PriorityClass with name <name> was found"),
    ("runtime-class", rf'{_FORBIDDEN}pod rejected: RuntimeClass "<name>" not found'),
    ("namespace-terminating", rf"{_FORBIDDEN}unable to create new content in namespace"),
    ("webhook-denied", rf'{_CREATING}admission webhook "<webhook>" denied the request'),
    ("webhook-failed", rf'{_CREATING}Internal error occurred: failed calling webhook "<webhook>"'),
    ("forbidden", _FORBIDDEN),
    ("invalid", rf'{_CREATING}Pod "[^"]*" is invalid'),
)
"""Why the API server refused to create a pod."""

_JOB_FAILURES = (
    (
        "failure-policy",
        r"Container <container> for pod [-a-z0-9]+/<pod> failed with exit code <#exit_code> "
        r"matching <action> rule at index <#rule>",
    ),
    (
        "failure-policy",
        r"Pod [-a-z0-9]+/<pod> has condition <condition> matching <action> rule at index <#rule>",
    ),
)

_BUDGET_FAILURES = (
    ("no-controller", r'found no controllers for pod "<pod>"'),
    ("no-scale", r"<resource> does not implement the scale subresource"),
)

CONDITIONS = Forms(
    *_REFUSALS,
    *_JOB_FAILURES,
    *_BUDGET_FAILURES,
    ("timed-out", r'ReplicaSet "<replica_set>" has timed out progressing'),
)

_RESCALED = r"New size: <#new>; reason: "

EVENTS = Forms(
    *_REFUSALS,
    *_JOB_FAILURES,
    ("scaled", r"Scaled (?:up|down) [rR]eplica ?[sS]et <replica_set>(?: \(revision \d+\))? "
     r"from <#old> to <#new>"),
    ("scaled", r"Scaled (?:up|down) replica set <replica_set> to <#new>(?: from <#old>)?"),
    ("rescaled-for-resource", rf"{_RESCALED}<resource> (?:container )?resource"),
    ("rescaled-for-metric", rf"{_RESCALED}(?:pods |external |\w+ )metric"),
    ("rescaled-below-target", rf"{_RESCALED}All metrics below target"),
    ("rescaled-to-minimum", rf"{_RESCALED}Current number of replicas below"),
    ("rescaled-to-maximum", rf"{_RESCALED}Current number of replicas above"),
    ("rescaled", _RESCALED),
    ("created-job", r"Created job <job>"),
    ("deleted-job", r"Deleted job <job>"),
    ("finished-job", r"Saw completed job: <job>, (?:status|condition): <outcome>"),
    ("failed-daemon-pod", r"Found failed daemon pod [-a-z0-9]+/<pod> on node <node>"),
    ("recreating-pod", r"StatefulSet \S+ is recreating (?:failed|terminated) Pod <pod>"),
    ("preempted", r"Preempted by (?:pod <uid>|[-a-z0-9]+/<pod>|a pod) on node <node>"),
    ("marked-for-deletion", r"Marking for deletion Pod [-a-z0-9]+/<pod>"),
    ("deletion-cancelled", r"Cancelling deletion of Pod [-a-z0-9]+/<pod>"),
    ("gone-from-cloud", r"Deleting node <node> because it does not exist in the cloud provider"),
    # Karpenter
    ("disrupting", r"Disrupting Node(?:Claim)?: <reason>"),
    ("evicted", r"Evicted pod(?:: <reason>(?: Termination)?)?$"),
    ("nominated", r"Pod should schedule on: (?:nodeclaim/<node_claim>)?(?:, )?(?:node/<node>)?"),
    ("do-not-disrupt", r'.*?has "karpenter\.sh/do-not-disrupt" annotation'),
    ("budget-prevents", r"(?>.*?(?i:pdb) ).*?prevents pod evictions"),
    # cluster-autoscaler
    ("scale-down", r"deleting pod for node scale down|marked the node as toBeDeleted"),
    ("scale-down", r"Scale-down: (?:removing (?:empty )?node|node) \"?<node>"),
    ("scale-up", r"pod triggered scale-up: \[\{\S+ <#old>-><#new> \(max: <#most>\)"),
    ("at-maximum-size", r"pod didn't trigger scale-up.*?max (?:node group size|cluster)"),
    ("no-scale-up", r"pod didn't trigger scale-up"),
    # The Vertical Pod Autoscaler, and the descheduler
    ("vertical-scaling", r"Pod was (?:evicted|resized in place) by VPA Updater"),
    ("vertical-scaling", r"VPA Updater evicted Pod <pod>"),
    ("descheduled", r"pod evict(?:ed|ion) from <node> node by sigs\.k8s\.io/descheduler(?! fail)"),
    # Argo Rollouts
    ("rollout-updated", r"Rollout updated to revision <#revision>"),
    ("rollout-aborted", r"Rollout aborted update to revision <#revision>"),
    ("rollout-step", r"Rollout step <#step>/<#steps> completed"),
)  # fmt: skip

WORKFLOW = Forms(
    ("child-failed", r"child '<child>' failed"),
    ("container-failed", r"(?:<container>: )?<reason> \(exit code <#exit_code>\)"),
    ("not-started", r"Pod failed before <container> container starts"),
    ("no-more-retries", r"No more retries left"),
    ("retry-duration", r"(?:Max duration limit exceeded|Backoff would exceed max duration limit)"),
    ("retry-refused", r"retryStrategy\.expression evaluated to false"),
    ("retry-back-off", r"Backoff for "),
    ("deadline", r"(?:Step|Pod|retry) (?:exceeded (?:its|workflow) deadline|was active on the)"),
    ("deadline", r"timeout$"),
    ("shutdown", r"(?:Stopped with strategy '|workflow shutdown with strategy: +)<strategy>"),
    ("omitted", r"omitted: depends condition not met"),
    ("when-false", r"when '.*' evaluated false"),
    ("lock", r"Waiting for \S+ lock"),
    ("pod-restarted", r"Pod auto-restarting due to <reason>"),
    ("invalid-spec", r"invalid spec"),
    *_REFUSALS,
)
"""The message of a Workflow, or of one of its nodes."""
