"""How the project changed, from the versions in the log. An alert is one check on one dataset."""

from collections.abc import Iterator
from datetime import datetime, time
from functools import cache
from itertools import pairwise
from typing import Any, TypedDict

from pydantic import BaseModel

from lineage_sentinel.config.contracts import Contract
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.catalog import Catalog
from lineage_sentinel.model.findings import MONITOR
from lineage_sentinel.model.log import RulesLoaded
from lineage_sentinel.model.names import Name, NameJson
from lineage_sentinel.reports.report import ReportContext
from lineage_sentinel.reports.watching import checks_wanted
from lineage_sentinel.store.history import HistoryQueries
from lineage_sentinel.store.view import View

Loaded = tuple[datetime, dict[str, Any]]
_LOOSER_IF_HIGHER = (
    *("critical", "drop_critical", "critical_times", "critical_above"),
    *("max", "by", "max_age", "grace"),
)
_KEYS = ("datasets", "consumers")  # a consumer can bring monitors
_MOST_STEPS = 4  # projects that one report compares, each of which may have thousands of entries


AlertRefJson = TypedDict("AlertRefJson", {"dataset": NameJson, "check": str})
AddedJson = TypedDict("AddedJson", {"dataset": NameJson, "check": str, "offset": str | None})
LoosenedJson = TypedDict("LoosenedJson", {"dataset": NameJson, "check": str, "change": str})


class BalanceJson(TypedDict):
    added: list[AddedJson]
    removed: list[AlertRefJson]
    more_added: bool
    not_offset: int


class SettingChangeJson(TypedDict):
    at: str
    entry: str
    namespace: str | None
    key: str
    before: object
    after: object


def projects(view: View) -> list[Loaded]:
    entries = HistoryQueries(view.database).entries(RulesLoaded)
    return [(at, entry.document) for _, at, entry in entries if isinstance(entry, RulesLoaded)]


def project_at(loaded: list[Loaded], at: datetime) -> dict[str, Any] | None:
    return next((document for since, document in reversed(loaded) if since <= at), None)


def catalog_under(document: dict[str, Any], view: View) -> Catalog:
    """Another project on today's lineage, which `monitor_paths` follows."""
    if document == view.catalog.rules.document:
        return view.catalog
    return Catalog(view.state, Rules.from_document(document))


def setting_changes(context: ReportContext) -> Iterator[SettingChangeJson]:
    """`entry` is a dataset's name or glob. A value is None where it was absent."""
    for (_, earlier), (at, later) in pairwise(projects(context)):
        if context.period.start <= at <= context.period.end and earlier != later:
            old, new, when = _settings(earlier), _settings(later), at.isoformat()
            for place in sorted(old.keys() | new.keys()):
                (entry, namespace, key), before, after = place, old.get(place), new.get(place)
                if before != after and _is_ours(Name(namespace, entry), context):
                    yield {
                        "at": when,
                        "entry": entry,
                        "namespace": namespace or None,
                        "key": key,
                        "before": before,
                        "after": after,
                    }


def _is_ours(entry: Name, context: ReportContext) -> bool:
    owner = context.catalog.rules.contract([entry]).owner
    return context.is_for(owner) or (owner is None and not context.teams.is_limited)


def _settings(document: dict[str, Any]) -> dict[tuple[str, str, str], Any]:
    found = {
        (entry["name"], entry.get("namespace") or "", key): value
        for entry in document.get("datasets", ())
        for key, value in entry.items()
        if key not in ("name", "namespace")
    }
    patterns = document.get("runbooks", {})
    return found | {("*", "", f"runbooks.{kind}"): link for kind, link in patterns.items()}


class Churn:
    """Compares whole contracts, so a `false` or a looser key that overrides a glob shows too."""

    def __init__(self, context: ReportContext) -> None:
        self._context = context
        self._loaded = [loaded for loaded in projects(context) if loaded[0] <= context.period.end]
        self._catalog = cache(lambda number: catalog_under(self._loaded[number][1], context))

    def balance(self, since: datetime) -> BalanceJson:
        """Alerts added and removed. A new one is offset by one removed there, or two elsewhere."""
        added: list[AddedJson] = []
        removed: list[AlertRefJson] = []
        spare = 0
        for dataset, before, after in self._altered(self._in_force(since), len(self._loaded) - 1):
            old, new = _alerts(before), _alerts(after)
            gone = [check for check in old if check not in new]
            removed += ({"dataset": dataset.to_json(), "check": check} for check in gone)
            for check in (check for check in new if check not in old):
                offset = f"replaces {gone.pop(0)}" if gone else None
                added.append({"dataset": dataset.to_json(), "check": check, "offset": offset})
            spare += len(gone)
        for alert in [alert for alert in added if alert["offset"] is None][: spare // 2]:
            alert["offset"] = "retires two"
        return {
            "added": added,
            "removed": removed,
            "more_added": len(added) > len(removed),
            "not_offset": sum(alert["offset"] is None for alert in added),
        }

    def loosened(self, since: datetime) -> list[LoosenedJson]:
        """Compares each check with the earliest project of the period that had it."""
        first, last = self._in_force(since), len(self._loaded) - 1
        found: dict[tuple[Name, str], str] = {}
        for step in range(first, last, max(-(-(last - first) // _MOST_STEPS), 1)):
            for dataset, before, after in self._altered(step, last):
                for check, change in _looser(before, after):
                    found.setdefault((dataset, check), change)
        return [
            {"dataset": dataset.to_json(), "check": check, "change": change}
            for (dataset, check), change in sorted(found.items())
        ]

    def _in_force(self, at: datetime) -> int:
        """The index of the project in force then. The first ever is the start, and adds nothing."""
        return max((n for n, (since, _) in enumerate(self._loaded) if since <= at), default=0)

    def _altered(self, first: int, last: int) -> Iterator[tuple[Name, Contract, Contract]]:
        """Each dataset whose contract differs between two projects, with both contracts."""
        loaded = self._loaded
        if first >= last or all(loaded[first][1].get(k) == loaded[last][1].get(k) for k in _KEYS):
            return
        old, new, graph = self._catalog(first), self._catalog(last), self._context.graph
        for dataset in sorted(filter(self._context.concerns, graph.datasets)):
            before, after = (then.contract(then.graph.canonical(dataset)) for then in (old, new))
            if before != after:
                yield dataset, before, after


def _alerts(contract: Contract) -> dict[str, Any]:
    """A monitor is one alert, whatever it brings."""
    stated = (check for check in checks_wanted(contract) if not contract.monitors(check))
    found = {check: getattr(contract, check) for check in stated}
    if contract.monitor:
        found[MONITOR] = contract.monitor
    found |= {f"rules {rule.name}": rule for rule in found.pop("rules", ())}
    found |= {f"references {link.column}": link for link in found.pop("references", ())}
    return found


def _looser(before: Contract, after: Contract) -> Iterator[tuple[str, str]]:
    old, new = _alerts(before), _alerts(after)
    for check in (check for check in old if check in new and isinstance(old[check], BaseModel)):
        if changes := list(_eased(old[check], new[check])):
            yield check, ", ".join(changes)
    brought = (check for check in checks_wanted(before) if check == MONITOR or check not in old)
    if after.monitor and (
        lost := [check for check in brought if check not in checks_wanted(after)]
    ):
        gone = ", ".join("the columns" if check == MONITOR else check for check in lost)
        yield MONITOR, f"no longer watches {gone}"
    if after.hold_on == "never" != before.hold_on and new:
        yield "hold_on", f"{before.hold_on} to never"
    for kind, severity in after.severity.items():
        stated = before.severity.get(kind)
        if severity > (stated or "P1"):
            yield f"severity of {kind}", f"{stated or 'as its tier gives'} to {severity}"


def _eased(old: BaseModel, new: BaseModel) -> Iterator[str]:
    was, now = old.model_dump(mode="json"), new.model_dump(mode="json")
    for key in (*_LOOSER_IF_HIGHER, "min"):
        before, after = getattr(old, key, None), getattr(new, key, None)
        if before is None or before == after:
            continue
        if after is None:
            if key in ("critical", "drop_critical", "min", "max"):
                yield f"{key} {was[key]} dropped"
        elif after == time.min or (before != time.min and (after < before) == (key == "min")):
            yield f"{key} {was[key]} to {now[key]}"
    for key in ("columns", "column", "days"):
        before, after = getattr(old, key, None), getattr(new, key, None)
        if before and after and not isinstance(before, str) and set(before) - set(after):
            gone = ", ".join(sorted(map(str, set(before) - set(after))))
            yield "fewer days" if key == "days" else f"no longer watches {gone}"
