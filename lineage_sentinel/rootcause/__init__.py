"""Says why a breach is blamed on a dataset. It reads a snapshot, and changes nothing.

Being upstream is not being the cause. `explain.explain` walks up from a breach along evidence,
and the last evidence on each branch is a root:

1. `rule1_same_fault`: bad data comes from a write that was read and is off in the same way.
2. `rule2_lateness`: lateness comes from an input that the job still waits for.
3. `rule3_other_fault`: where those stop, certain other kinds of fault upstream count.
4. `rule4_grouping`: one root has one incident, and the outputs of one run are one root.
5. `rule5_unconfirmed`: roots with no measured input are united if they fail alike.

`reasons` says how sure a root is.
`common_cause` unites many late roots with one reason. `outstanding` says whether news that could
change an explanation is on its way, and `probes` what to measure to get some. `job_progress` says
whether a job has failed, hangs or is overdue. Every number that they go by is in `thresholds`.
"""
