from podwake.controllers.workflow.family import Family
from podwake.kinds.pod import Pod
from podwake.kinds.workflow import Workflow


def test_a_pod_of_another_namespace_is_not_a_step_whatever_owner_it_names():
    own, other, deleted = (
        Pod(name="p", uid=uid, revision=1, namespace=namespace, phase="Running")
        for uid, namespace in (("own", "ns"), ("other", "theirs"), ("deleted", "theirs"))
    )
    family = Family(gone={deleted.uid: deleted})
    for pod in own, other:  # the log may show pods before their workflow
        family.see(pod, deleted=False)
    family.see_workflow(Workflow(name="wf", uid="wf", revision=1, namespace="ns"))
    assert [seen.pod for seen in family.observed()] == [own]
    assert family.unfinished == 1
    assert not family.may_own(other)
