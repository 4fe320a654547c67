"""Who is told, and who depends on the data: the files under `routing/`."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from lineage_sentinel.config.matching import Pattern, Scoped
from lineage_sentinel.config.values import AnyCaseTier, Duration, Names, Settings, Share
from lineage_sentinel.model.names import Name


class ReceiverKind(Settings):
    """All that the engine knows of a receiver."""

    type: str
    hears_acks: bool = False  # PagerDuty tells this server when a page is acknowledged

    @property
    def escalates_unheard(self) -> bool:
        """It has an escalation policy of its own, and cannot tell us of an acknowledgement."""
        return self.type == "pagerduty" and not self.hears_acks

    @property
    def may_escalate(self) -> bool:
        """It may wake others by rules of its own, unknown to us."""
        return self.type in ("incident_io", "alertmanager")

    @property
    def repeats_each_severity(self) -> bool:
        """To it another severity is another alert, and it goes on repeating both."""
        return self.type == "alertmanager"


class Team(Settings):
    """The names of the receivers of each thing that it is told."""

    page: Names = ()
    """The receivers of its P1 pages: one name or a list."""
    ticket: Names = ()
    """The receivers of its P2 tickets."""
    digest: Names = ()
    """The receivers of its digest, if not those of its tickets."""
    secondary: Names = ()
    """The receivers that an unacknowledged page [escalates](../guides/on-call.md#escalation) to
    first."""
    manager: Names = ()
    """The receivers that it escalates to next."""
    escalate_after: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(minutes=10)
    """The wait before the secondary. The manager's is twice that."""


class Ignored(Settings):
    """Globs for what is kept out altogether, such as development schemas and CI runs."""

    datasets: Names = ()
    """Names or globs of datasets."""
    jobs: Names = ()
    """Names or globs of jobs."""
    namespaces: Names = ()
    """Names or globs of the namespaces of either."""

    def has_namespace(self, namespace: str) -> bool:
        return any(Pattern(glob).matches(Name("", namespace)) for glob in self.namespaces)


class Consumer(Scoped):
    """A dashboard, model or customer feed."""

    name: str
    """The dashboard, model or feed."""
    tier: AnyCaseTier
    """`T0` customer-facing, `T1` internal-critical, `T2` analytical or `T3` experimental."""
    reads: Names
    """Dataset names or globs: one or a list."""
    product: str | None = None
    """What its [notices](../guides/notices.md#keys) call it, if not its name."""
    contact: Names = ()
    """The addresses in its notices."""
    correct_within: Duration | None = None
    """How soon after an incident opens its notices promise a correction."""
    correctness: Annotated[Share, Field(le=1)] | None = None
    """The share of time that it should be on untainted data, as in `98%`. The [page
    audit](../guides/review.md#the-page-audit) compares it with that."""
    freshness_budget: Annotated[Duration, Field(gt=timedelta(0))] | None = None
    """How long its data may be late in a calendar month, as in `4h`."""

    @property
    def patterns(self) -> list[Pattern]:
        return [Pattern(name, self.namespace) for name in self.reads]
