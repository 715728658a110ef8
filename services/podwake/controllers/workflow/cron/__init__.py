"""Runs CronWorkflows. `firing` decides, `driver` makes its calls, and `controller` feeds both.

A scheduled time fires at most once, in the way that a step's pod is created at most once (see
`launches`). The firing is first saved in the CronWorkflow, as `lastScheduledTime` and an entry of
`status.active` with no UID. Only then is its Workflow created. The entry gains its UID once the log
shows the Workflow, and a deleted Workflow's last state is kept until its entry is gone.
"""
