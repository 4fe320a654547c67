"""Whether news that could change an explanation is on its way. A page is delayed only for that."""

from lineage_sentinel.lineage.reads import Read
from lineage_sentinel.lineage.snapshot import Snapshot
from lineage_sentinel.model.events import Role
from lineage_sentinel.model.findings import Fault
from lineage_sentinel.model.incidents import Breach, Cause
from lineage_sentinel.model.measurements import TESTS, Measurement
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.writes import Write
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.evidence import outdated_measurement


def for_write(origin: Read, measurement: Measurement | None, snapshot: Snapshot) -> bool:
    """Of the breached write itself."""
    assert origin.write is not None
    if origin.write.awaiting:
        return True  # the warehouse may refute an event's number, or find what explains it
    if measurement and snapshot.runs.is_open(measurement.batch):
        return True  # the build that tested it has more to report
    return origin.write.job is None and is_being_written(origin, snapshot)


def for_a_ticket(write: Write, causes: list[Cause], snapshot: Snapshot) -> bool:
    """Of a write that is only unusual: whether a page may yet be put down to it.

    It can fail a test on a table that is not downstream, such as one of a foreign key.
    """
    sources = filter(None, (snapshot.state.sources.get(cause.dataset) for cause in causes))
    builds = write.batch, *(source.batch for source in sources)  # that wrote it, or read its root
    return any(map(snapshot.runs.is_open, builds)) or snapshot.state.breaches.any_may_yet_page()


def still_to_report_below(dataset: Name, snapshot: Snapshot) -> list[Name]:
    """The tables downstream that are being measured, or whose build has yet to give its tests."""
    writes = (
        (name, snapshot.write_history.latest(name)) for name in snapshot.graph.downstream(dataset)
    )
    return [
        name
        for name, write in writes
        if write is not None and (write.awaiting or snapshot.runs.is_open(write.batch))
    ]


def for_lateness(breach: Breach, causes: list[Cause], snapshot: Snapshot) -> bool:
    poll = snapshot.state.polls.get(breach.dataset)
    if poll and poll.request:
        return True  # the warehouse may show that it has landed after all
    # Jobs that fail in one build are reported one by one, and may share a cause.
    failed = (cause.dataset for cause in causes if cause.finding.fault is Fault.FAILED)
    jobs = filter(None, map(snapshot.graph.producer, failed))
    return any(map(snapshot.runs.build_under_way, jobs))


def is_being_written(read: Read, snapshot: Snapshot) -> bool:
    """Whether a run that began before this read has yet to report its end."""
    for job, _ in snapshot.graph.writers(read.dataset):
        begun = [attempt for attempt in job.tries if attempt.started <= read.at]
        if begun and begun[-1].outcome is None and job.role is not Role.STREAM:
            return True
    return False


def is_being_measured(read: Read, under_test: set[Name], snapshot: Snapshot) -> bool:
    write = read.write
    if read.dataset in under_test or (write is not None and write.awaiting):
        return True
    if write is None or TESTS in write.measurements:
        # A source that an earlier build tested is likely to be tested by this one.
        outdated = outdated_measurement(read, snapshot)
        return outdated is not None and outdated.batch is not None
    previous = snapshot.write_history.previous(write)
    is_new = write.at > snapshot.state.now - thresholds.TESTS_FOLLOW_WITHIN
    return is_new and previous is not None and TESTS in previous.measurements


def datasets_under_test(snapshot: Snapshot) -> set[Name]:
    return set(map(snapshot.graph.canonical, snapshot.runs.under_test()))
