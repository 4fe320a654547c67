"""What a producer's file may say about it."""

from collections.abc import Callable
from typing import NamedTuple

from lineage_sentinel.events.assertions import Assertion
from lineage_sentinel.events.datasets import EventDraft


class ProducerTraits(NamedTuple):
    """How to understand its events. The defaults are those of the OpenLineage standard."""

    reuses_run_id_for_batches: bool = False  # so a START after a COMPLETE is no new attempt
    parent_is_build: bool = False  # the runs under one parent write and test the same data
    reports_when_build_ends: bool = False  # so a job may be running and have sent no START
    tests_count_failing_rows: bool = False  # in `actual`, which is then never a cell's value
    test_judges_inputs_together: bool = False  # a test run repeats its one result on each input
    announces_ahead: bool = False  # START is sent when a run is planned, not when it reads
    names_first_day_only: bool = False  # of a partition that is a week or a month
    complete_is_proof: bool = False  # it is sent for a write itself, so no FAIL undoes it
    names_job_late: bool = False  # only the event that has a run's outputs says whose run it is
    streams_in_runs: bool = False  # each micro-batch is a run, and only its end shows progress
    counts_checkpoints: bool = False  # a stream's RUNNING shows progress only by one more
    omits_empty_outputs: bool = False  # an output that got no rows is not listed
    omits_passed_tests: bool = False  # so a good run has passed those that an earlier one failed
    edge_advice: str = ""  # how to declare the inputs that its events leave out
    error_advice: str = ""  # how to have it say why a run failed, where by default it does not


class Producer(NamedTuple):
    """Its traits, and the steps that correct its events, in the order that they are called."""

    traits: ProducerTraits = ProducerTraits()
    marker_facet: str | None = None  # a run facet that only this producer sends
    marker_url: str | None = None  # a part of its `producer` URL, where that follows no convention
    refine: Callable[[EventDraft], None] | None = None  # once the standard facets are read
    complete_lineage: Callable[[EventDraft], None] | None = None  # once column lineage is read
    # The flag says that the results were on the run, and not on a dataset.
    correct_results: Callable[[EventDraft, list[Assertion], bool], list[Assertion]] | None = None
