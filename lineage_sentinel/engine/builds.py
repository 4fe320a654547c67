"""A build that fails breaches at the tables that it never reached."""

from dataclasses import dataclass

from lineage_sentinel.checks.registry import RUN
from lineage_sentinel.engine.blocked import BlockedConsumers
from lineage_sentinel.engine.paired_tests import PairedTests
from lineage_sentinel.lineage.builds import FailedBuild, Omission, note_lineup
from lineage_sentinel.lineage.runs import attempts, intended_writes
from lineage_sentinel.lineage.schedule import cadence
from lineage_sentinel.lineage.snapshot import UsesSnapshot
from lineage_sentinel.model.facts import Run, RunAttempt, RunOutcome
from lineage_sentinel.model.findings import Fault, Finding, Status
from lineage_sentinel.model.incidents import Breach, BreachKey
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import DAY
from lineage_sentinel.model.tracking import Timer
from lineage_sentinel.rootcause import thresholds
from lineage_sentinel.rootcause.unbuilt import FAILED_RUN

BUILD = "build"
_CUT_SHORT = (RunOutcome.FAILED, RunOutcome.ABORTED)


@dataclass
class Builds(UsesSnapshot):
    _blocked: BlockedConsumers

    def ended(self, run: Run) -> None:
        outcome = attempts(run)[-1].outcome
        if outcome is RunOutcome.COMPLETE:
            note_lineup(run, self._snapshot)
        elif outcome in _CUT_SHORT:
            self._breach_omissions(run, is_final=False)
            due = self._state.now + thresholds.LONGEST_PAGE_DELAY
            self._state.timers.set(Timer(BUILD, run.id), due)

    def heard_out(self, number: int) -> None:
        """Its jobs' events may come after its own, so only now is a silence taken as a failure."""
        run = self._state.runs.get(number)
        if run is not None and attempts(run)[-1].outcome in _CUT_SHORT:
            self._breach_omissions(run, is_final=True)

    def _breach_omissions(self, run: Run, *, is_final: bool) -> None:
        build = FailedBuild(run, self._snapshot, PairedTests(self._snapshot).placed)
        omissions = {one.dataset: one for one in build.omissions()}
        owed = {name for name, one in omissions.items() if self._is_owed(one, build)}
        skipped = owed | {
            name for name, one in omissions.items() if one.is_usual and name in build.stopped
        }
        stoppers = self._breaches_of(build)
        failures = [key for keys in stoppers.values() for key in keys]
        # Where no breach above it says why a table was left out, the first such table is the root.
        for dataset in self._upstream_first(skipped):
            above = build.waited_for(dataset)
            stopped_by = [key for name in above for key in stoppers.get(name, ())]
            if not stopped_by and not (is_final and dataset in owed):
                continue
            stopped_by = stopped_by or self._off_the_lineage(dataset, failures, build)
            if stopped_by and self._graph.facts(dataset).is_view:
                continue  # it shows whatever lies under it, built again or not
            if breach := self._unbuilt(omissions[dataset], build, stopped_by, dataset in owed):
                self._blocked.open(breach, delay_page=not is_final)
                if not stopped_by:
                    stoppers[dataset] = [breach.key]
        if is_final and not stoppers and not build.stoppers:
            finding = Finding(RUN, Status.WARN, Fault.FAILED, detail=_how_it_failed(build))
            self._state.add_to_digest(build.key, finding, self._state.now)

    def _off_the_lineage(
        self, dataset: Name, failures: list[BreachKey], build: FailedBuild
    ) -> list[BreachKey]:
        """A build can stop at its first failure, or at a job that the table has only begun to read.

        A failure that earlier builds have gone past does not explain why this one stopped.
        """
        old = self._state.breaches.get((dataset, FAILED_RUN))

        def could_stop(key: BreachKey) -> bool:
            incidents = map(self._state.incidents.get, self._state.breaches[key].incidents)
            is_new = all(one and one.episode_at >= build.report.started for one in incidents)
            return build.is_workflow or is_new or (old is not None and key in old.stopped_by)

        below = self._graph.downstream(dataset)
        return [key for key in failures if key[0] not in below and could_stop(key)][:1]

    def _upstream_first(self, datasets: set[Name]) -> list[Name]:
        return sorted(datasets, key=lambda name: (len(self._graph.upstream(name)), name))

    def _breaches_of(self, build: FailedBuild) -> dict[Name, list[BreachKey]]:
        outputs = (name for job in build.failed_jobs for name in self._graph.outputs(job))
        found: dict[Name, list[BreachKey]] = {}
        for key in (*build.failed_tests, *((name, FAILED_RUN) for name in outputs)):
            if key in self._state.breaches:
                found.setdefault(key[0], []).append(key)
        return found

    def _is_owed(self, omission: Omission, build: FailedBuild) -> bool:
        """Whether this very build was meant to bring the table up to date."""
        if build.report.outcome is RunOutcome.ABORTED:
            return self._was_due(omission, build)  # people cancel builds that nobody waits for
        is_certain = omission.is_stated or (omission.is_usual and build.is_whole)
        return is_certain or self._was_due(omission, build)

    def _was_due(self, omission: Omission, build: FailedBuild) -> bool:
        job, began = omission.job, build.last_began(omission.job)
        if began is None or not job.successes:
            return False
        period, last = cadence(job) or DAY, job.successes[-1].started
        expected = self._blocked.next_start(job)
        due = began + (round((expected - last) / period) if expected else 1) * period
        if any(lineup.started > due + period / 2 for lineup in build.lineups):
            return False  # builds have long gone well without it: it has been removed
        due = max(due, last + period / 2)  # it may since have been run by hand, or by another build
        return build.report.started >= due - min(thresholds.DUE_MARGIN, period / 4)

    def _unbuilt(
        self, omission: Omission, build: FailedBuild, stopped_by: list[BreachKey], is_owed: bool
    ) -> Breach | None:
        dataset, said = omission.dataset, build.report.said
        at = build.report.ended or build.report.started
        old = self._state.breaches.get((dataset, FAILED_RUN))
        if old is not None and not (old.build or old.stopped_by) and (stopped_by or not is_owed):
            return None  # its own job's failure stands until that job runs
        events = (said, *(parent.said for parent in self._runs.parents(said)))
        scheduled = next((event for event in events if event.nominal_start), said)
        unrun = RunAttempt(0, 0, build.report.started, nominal=scheduled.nominal_start)
        unmade = intended_writes(omission.job, unrun, at, self._catalog)[dataset]
        unmade.window = scheduled.nominal_window
        if stopped_by:
            detail = f"{omission.job.name} was skipped, after a failure at {stopped_by[0][0]}"
        else:
            detail = f"{omission.job.name} never ran: {_how_it_failed(build)}"
        breach = self._blocked.breach_for(unmade, detail, is_owed=is_owed)
        breach.stopped_by, breach.build = stopped_by, build.key
        return breach


def _how_it_failed(build: FailedBuild) -> str:
    """A job that writes nothing, such as a sensor, has no table at which to breach."""
    said = build.report.said
    if build.report.outcome is RunOutcome.ABORTED:
        return f"{said.job} was aborted"
    silent = [job for job in build.failed_jobs if not job.outputs and job.tries[-1].error]
    if silent:
        return f"{said.job} failed at {silent[0].name}: {silent[0].tries[-1].error}"
    return f"{said.job} failed: {said.error}" if said.error else f"{said.job} failed"
