"""Argo's workflow semantics as pure functions. The entry point is `advance.advance`.

The engine keeps no state of its own. All that a workflow has done is in the Workflow object, mostly
in `status.nodes`. A *node* here is Argo's term for one entry of that map: a pod, a step group, a
DAG, a retry and so on. It is never a Kubernetes Node.

Each call of `advance` is one *pass*. It takes the Workflow, a `ClusterState` and the time, and:

1. finds the spec (`library`) and, on the first pass, validates all of it (`validation`);
2. updates each unfinished Pod node from the state of its pod (`assessment`);
3. walks the templates from the entrypoint (`evaluator`, `steps`, `dag`, `calls`). A node's name
   follows from its place in the spec, so the walk finds the nodes of earlier passes, skips those
   that have finished, and adds those that can start now;
4. works out which pods to label or delete, and whether the workflow has expired (`cleanup`);
5. returns a `Plan`: the next Workflow object, the pods to create, and when to run again.

`registry` lists the function that runs each type of node, and the `Feature`s that join the pass.

The caller saves the Workflow before it acts on the rest of the plan. So every pod has a saved node
before it is created, and every outcome is saved before its pod is deleted. After a crash, the next
pass carries on from the saved object.

The engine does no I/O. When it needs a WorkflowTemplate or a ConfigMap that it was not given, it
raises `ResourceNeeded`, and the caller reads that object and repeats the pass.

A *run* is one execution of a workflow from start to end. `argo retry` starts another run of the
same object; `names.RUN` tells their pods apart.
"""
