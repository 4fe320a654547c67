"""Every built-in number that decides whether, when or for which table someone is paged.

The manual prints this table. A check's own thresholds are in its contract.
"""

from datetime import timedelta
from typing import NamedTuple, TypeVar

from lineage_sentinel.model.time import DAY, HOUR, MINUTE

_Value = TypeVar("_Value", timedelta, int, float)


class Threshold(NamedTuple):
    value: timedelta | float
    meaning: str  # with {} for the value
    too_low: str  # empty where it goes on from the row above
    too_high: str


TABLE: list[Threshold] = []


def _row(value: _Value, meaning: str, too_low: str = "", too_high: str = "") -> _Value:
    TABLE.append(Threshold(value, meaning, too_low, too_high))
    return value


# fmt: off
# Waiting for news

LONGEST_PAGE_DELAY = _row(2 * MINUTE, "A page waits at most {} for news that could change its root",
    "children page before their root reports", "every delayed page is later")
TESTS_FOLLOW_WITHIN = _row(HOUR,
    "A write's tests are expected within {}; a source's pass vouches for it as long",
    "a page goes out before the parent's test", "pages wait for tests that will not come")
MOST_PROBES = _row(20, "The nearest {} unmeasured ancestors of a breach are measured at a time",
    "a far root is found late", "one breach scans many tables")

CROWD = _row(20, "Over {} breaches are a crowd, in which only those that news concerns are seen to",
    "a page waits longer for its root", "a wide incident slows every page")
RECOUNT_AFTER = _row(MINUTE, "... and if their incident has not paged, the rest after {}",
    "a wide incident slows every page", "a page that nothing else sets off is later")
LONG_WALK = _row(30, "A search takes over the causes of a breach that took {} tables to explain",
    "a root is judged by another table's symptom", "deep lineage slows every page")

# Bad data

NEARLY_OFF = _row(0.5,
    "A parent that passes is evidence from {} of its warn threshold and of the child's fault",
    "noise upstream takes the blame", "a child just past its threshold is blamed alone")
WEAKEST_BRANCH = _row(0.5, "A branch is dropped if it is less than {} as far off as the strongest",
    "a bystander is paged as a second root", "a real second root is missed")
USUAL_WARNING = _row(1.25, "A test that warned before is no evidence until it is {} times as bad",
    "a test that always warns takes the blame", "a worsening parent is missed")
FAIL_ALIKE_WITHIN = _row(HOUR, "Unconfirmed roots are united if they fail alike within {}",
    "one bad source pages for each reader", "unrelated faults share a page")
MOST_SUSPECTS = _row(50, "An unconfirmed root names the nearest {} unmeasured writes as suspects",
    "readers of a far source page apart", "large records")
WRITES_UNTIL_CHECK_IS_GONE = _row(2,
    "A breach ends once {} later writes are measured without its check",
    "one skipped test resolves it", "a deleted test keeps it open")
TEST_IS_OVERDUE = _row(1.5, "... and, for a test, after {} of its longest gaps, or of days",
    "a build of a selection resolves it", "a deleted test keeps it open")
ERRORS_TO_REPORT = _row(3, "A check that errs on {} recent writes is a breach",
    "one timeout opens a ticket", "a broken check goes unseen")
RECENT_WRITES = _row(4, "The last {} writes of each table, or of each share, are its recent ones",
    "a late event's write is missed", "more memory")
LOOK_BACK = _row(40 * DAY, "An earlier write is looked for up to {} back",
    "a monthly job's is missed", "slower explanations")

# Learned bands

WRITES_TO_JUDGE = _row(7, "A monitor judges the columns of a window once it has {} good writes",
    "an ordinary weekend is held", "a new table goes unwatched for longer")
WARNINGS_ARE_RARE = _row(3,
    "A repeated warning is no breach if {} other spells of them came in four weeks",
    "a shift below a threshold goes unheard", "a restless table pages")
MONTHS_TO_A_PATTERN = _row(3,
    "A rise on one day of the month is usual after {} months, or one fewer if it was no breach",
    "a monthly fault is learned", "each month-end pages for longer")
DAYS_UNTIL_LASTING = _row(5, "A shift from a learned band is no longer held after {} days",
    "a fault reaches readers", "a table that has really changed is shut for longer")
EXCURSIONS_KEPT_FOR = _row(100 * DAY, "A write that was marked as expected widens its band for {}",
    "a quarterly peak pages again", "one peak hides faults for longer")

# Sources that send no events

LOOKS_AT_ONCE = _row(50, "A source is measured for up to {} reads in a row",
    "a rerun is not measured", "a frequent reader costs more scans")
LOOK_EVERY = _row(15 * MINUTE, "... and from then on, once in {}",
    "a frequent reader costs more scans", "a fault that nothing below shows is found later")
METADATA_LAG = _row(timedelta(seconds=12), "Statistics that lag are read again {} after a read",
    "a change just before the read is missed", "pages below a `light` source are later")
ESTIMATES_DIFFER = _row(0.05, "With no other sign, an estimate must move by {} to be a change",
    "new statistics imply a write", "a change that the counters miss is missed")
LOAD_SETTLES = _row(MINUTE, "A change that no run has read is judged once it has been still for {}",
    "a load is judged half way", "the gate waits longer")
HAS_SHRUNK = _row(0.1, "A source that has lost {} of its rows has as long as an emptied table",
    "a small deletion shuts the gate", "the end of a reload is judged too soon")
LONGEST_LOAD = _row(2 * HOUR, "A source that keeps changing is judged after {}",
    "a long load is judged half way", "a fault that no run reads is found later")
FIRST_READING_IN_DOUBT = _row(7 * DAY,
    "A source's first reading is not learned during the first {} of an incident below",
    "a fault becomes the baseline", "one failing test keeps its sources unwatched")

# Learned landing times

ONE_LANDING = _row(7 * MINUTE, "Changes less than {} apart are one landing, for up to an hour",
    "the steps of a load look like a rhythm", "a fast rhythm is learned as hourly")
DAYS_TO_LEARN = _row(5, "A time of day is learned from {} landings",
    "chance is taken for a rhythm", "no deadline for longer")
WEEKS_TO_LEARN = _row(4, "... or from {}, if it lands once a week")
GAPS_TO_LEARN = _row(12, "A shorter rhythm is learned from {} gaps",
    "chance is taken for a rhythm", "no deadline for longer")
BURST_OF_BUILDS = _row(2 * DAY, "... which for a table that jobs write must span {}")
REGULAR_SHARE = _row(0.8, "There is a rhythm if {} of the landings keep to it",
    "an ad hoc table gets a deadline", "a loose schedule gets none")
LANDING_MARGIN = _row(90 * MINUTE,
    "A landing warns at least {} after its time of day, and is missed after twice that",
    "a clock change pages", "less time to fix")
LANDING_WORST = _row(1.5, "... or after {} times the worst good delay, if that is more")
GAP_SLACK = _row(45 * MINUTE, "A gap is too long at one and a half of the usual one, and {}",
    "one skipped run pages", "less time to fix")
GAP_WORST = _row(1.25, "... or at {} times the longest good one, if that is more")
RHYTHM_IS_YOUNG = _row(3 * DAY, "Too long a gap is only unusual in a table's first {}",
    "its first night's rest pages", "a stalled loader is only a ticket")
TRICKLE = _row(10, "... as is a missed load of a source whose loads vary, and are of under {} rows",
    "a quiet day in a lookup table pages", "a small table's stalled loader is only a ticket")
STREAK_TO_LEARN = _row(30 * MINUTE,
    "A source that has kept changing since its first hour, and for {}, is expected to go on",
    "the end of a long load opens a ticket", "no deadline for longer")
STREAK_PAUSE = _row(3 * MINUTE, "... if it has not paused for over {}")
LOADED_READS = _row(4,
    "A source with no rhythm explains an empty load once it has had new data for {} builds running",
    "a static table takes the blame", "a stalled loader's readers are blamed")
LATE_TO_RELEARN = _row(4, "After {} late landings in a row, the rhythm is learned anew",
    "a bad week ends the deadline", "a new schedule pages for longer")
STOP_TOGETHER_WITHIN = _row(HOUR, "A loader's late sources are one root if they stopped within {}",
    "one outage pages for each table", "unrelated sources share a page")

# Windows that come in shares

SIDE_BY_SIDE = _row(12 * HOUR,
    "Two jobs share a table if they began within {} of each other, or both wrote it for as long",
    "a repair by another job is not seen", "one writer's good rows clear another's bad ones")
WINDOWS_TO_EXPECT = _row(7, "A share is expected once {} windows in a row have had it",
    "a weekday's share is missed at the weekend", "a new share is not missed for longer")
SHARE_LAGS = _row(1.5, "It is missing after {} times its longest lag behind the first share",
    "a slow writer pages", "less time to fix")
SHARE_SLACK = _row(HOUR, "... and a further {}")
WINDOWS_UNTIL_KEYS_ARE_GONE = _row(3,
    "A breach in some keys ends once {} newer windows have passed without them",
    "a rare key's fault is called over", "keys that never recur keep it open")
MOST_SHARES = _row(250, "At most {} shares of a window are followed",
    "a missing share goes unseen", "large records")
MOST_FORMER_INPUTS = _row(50, "Taint is followed through at least {} inputs that a job has dropped",
    "days built from a former input are not repaired", "large records")

# Failed jobs

RETRY_WAIT = _row(10 * MINUTE, "A failed run's retry is awaited for {}",
    "a slow retry opens a ticket", "every failure's ticket is later")
UNSEEN_RETRY_RUNS = _row(1.25,
    "Before a prediction, a retry is awaited for {} times the longest run, if that is more",
    "a retry whose START was lost pages", "less time to fix")
UNSEEN_RETRY_SLACK = _row(5 * MINUTE, "... and a further {}")
LONGEST_RETRY_WAIT = _row(30 * MINUTE, "... but at most {}, as for a job that has never succeeded")
FAILING_FOR_GOOD = _row(HOUR, "Retries count as used up after {} without success",
    "a flaky job opens tickets", "endless retries hide a failure")
BLOCKED_AFTER = _row(30 * MINUTE,
    "A failure pages once it has left a T0 consumer's table with no deadline unbuilt for {}",
    "a failure that is soon put right pages", "customers wait longer")
LINEUPS_KEPT = _row(8, "A build is compared with its last {} different sets of jobs",
    "ad hoc selections hide the usual build", "large records")
DUE_MARGIN = _row(15 * MINUTE, "A build up to {} early counts as the scheduled one",
    "an early build's failure is missed", "a selection is blamed for what it left out")

# Late jobs

ATTEMPTS_KEPT = _row(21, "A job's schedule is learned from its last {} attempts",
    "its weekdays are not seen", "a new schedule is learned slowly")
RUNS_TO_LEARN = _row(5, "... once {} have succeeded",
    "chance is taken for a schedule", "no early prediction")
SHORTEST_HISTORY = _row(90 * MINUTE, "... and they span {}",
    "reruns set a schedule", "no early prediction")
IRREGULAR_SPREAD = _row(0.125, "A job whose starts vary by over {} of its period has no schedule",
    "a loose schedule predicts nothing", "ad hoc jobs look overdue")
START_MARGIN = _row(90 * MINUTE, "A start is overdue after {}, or half the period if that is less",
    "a clock change pages", "less time to fix")
START_MARGIN_SPREADS = _row(6, "... or {} times its usual variation, if that is more",
    "a loose job pages", "less time to fix")
HANG_RUNS = _row(2, "A run hangs after {} times the longest",
    "a slow night pages", "less time to fix")
HANG_SLACK = _row(30 * MINUTE, "... and a further {}")
LOOK_AGAIN = _row(30 * MINUTE, "A job that waits for an input or its build is looked at every {}",
    "wasted work", "less time to fix")
LONGEST_BUILD = _row(12 * HOUR, "A build that is silent for {} is taken to have been killed",
    "a long build's jobs look overdue", "a killed build hides overdue jobs")
GAPS_COMPARED = _row(3, "An input is awaited if it landed in most of the last {} gaps between runs",
    "one odd night changes what is awaited", "a new input is awaited late")
CATCH_UP_SLACK = _row(30 * MINUTE,
    "Once its input lands, a job has its longest run and {} to catch up",
    "each job pages in turn during a recovery", "a second fault waits")
LANDS_ALL_DAY = _row(0.5, "... unless that input's period is under {} of its own",
    "an hourly input excuses a daily job for ever", "a job gets no time to catch up")
BEST_TIME = _row(0.9, "A miss is predicted if jobs could not make it in {} of their best times",
    "less time to fix", "a deadline that is then met has paged")
REFILL_WITHIN = _row(30 * MINUTE, "A table that is emptied just before its deadline has {} to fill",
    "a routine truncate and load pages", "an empty table is read for longer")
FAIL_FOLLOWS_WITHIN = _row(MINUTE,
    "After a run that both completed and failed, the next one's success counts after {}",
    "each failing run resolves and pages again", "the resolve is later")
DEADLINE_EVE = _row(6 * HOUR,
    "A stalled job counts against a deadline from {} before that deadline's day",
    "an evening's failure pages at midnight", "daytime work pages")
PERIODS_UNTIL_REPLACED = _row(0.9,
    "A job is retired once a newer one writes its table, {} of its periods after it",
    "a job that still runs is dropped", "a replaced job is blamed")
PERIODS_UNTIL_RETIRED = _row(2.5, "... or after {} periods, if the two once shared the table")

# Many roots, and many pages

FAIL_TOGETHER_WITHIN = _row(15 * MINUTE, "Jobs fail together if they do so within {}",
    "one outage pages for each job", "unrelated failures share a page")
LEAST_SILENCE = _row(30 * MINUTE, "A scheduler or warehouse is silent after {}",
    "a lull looks like an outage", "an outage pages for each job")
RECOVERY_STALLS_AFTER = _row(30 * MINUTE,
    "Roots left behind by a common cause page once none has recovered for {}",
    "teams are paged for jobs about to be rerun", "a team hears late of its own fault")
CATCH_UP_EVERY = _row(5 * MINUTE, "What a recovery left behind is looked for every {}",
    "wasted work", "its pages are later")
SAME_INCIDENT_WITHIN = _row(30 * MINUTE,
    "A relapse within {} is the same incident, and pages only after that time",
    "every flap pages", "a relapse goes unheard")
PAGES_BEFORE_A_STORM = _row(5, "A team's pages fold into one after {} of them",
    "separate faults share a page", "a flood")
STORM_WITHIN = _row(10 * MINUTE, "... within {}",
    "a flood", "separate faults share a page")
STORM_UPDATE_AFTER = _row(MINUTE, "A storm page too long to list in full is updated after {}",
    "a thousand updates bury the page", "its count is out of date")

# Missing events

DOWNTIME_GRACE = _row(10 * MINUTE, "After the sentinel's own downtime, lateness waits {}",
    "it pages before missed events are sent again", "pages are later")
BACKLOG_WAIT = _row(5 * MINUTE, "Behind a broker's backlog, lateness waits at most {}",
    "it pages for events that are queued", "pages are later")
BACKLOG_LAPSES = _row(1.5 * MINUTE, "... or until {} after the backlog was last reported",
    "a busy server's backlog is forgotten", "a dead server delays pages")
FURTHEST_AHEAD = _row(DAY, "An event dated over {} ahead gives lineage, but no run",
    "a producer's fast clock loses its runs", "a wrong date meets a deadline")

# Jobs and datasets that come once
ONE_OFF_WITHIN = _row(7 * DAY, "A job or dataset is a one-off if all its events come within {}",
    "a table that is used for a few days stays", "a weekly job that has stopped is forgotten")
ONE_OFF_KEPT_FOR = _row(100 * DAY, "... and may be pruned once none has come for a further {}",
    "a quarterly job is forgotten", "more memory")
