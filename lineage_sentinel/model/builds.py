"""What a build, such as a dbt invocation or a DAG run, is known to run when it goes well."""

from datetime import datetime, timedelta

from lineage_sentinel.model.names import Name
from lineage_sentinel.model.record import Record


class Lineup(Record):
    """One set of jobs. A build that is run with several selections has several."""

    jobs: tuple[Name, ...]  # their keys, sorted
    started: datetime  # of the latest build that ran just these
    startup: timedelta = timedelta(0)  # from then until its first job began
