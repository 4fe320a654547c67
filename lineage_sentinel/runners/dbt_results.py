"""What one invocation of dbt left in its target folder. Raises OSError, ValueError or KeyError."""

import json
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

_BUILT = ("model.", "seed.", "snapshot.")
_TESTS = ("test.", "unit_test.")
_FAILED = ("error", "fail")


class DbtResults:
    def __init__(self, target: Path) -> None:
        self._target = target
        results = json.loads((target / "run_results.json").read_bytes())["results"]
        self._rows: dict[str, Any] = {row["unique_id"]: row for row in results}
        self.built = {key: row for key, row in self._rows.items() if key.startswith(_BUILT)}
        self._failed = [key for key, row in self._rows.items() if row.get("status") in _FAILED]

    @staticmethod
    @lru_cache(maxsize=2)  # each task of an invocation asks, and a manifest is large
    def of(target: Path) -> "DbtResults":
        return DbtResults(target)

    @property
    def has_failed_node(self) -> bool:
        """Whether models and tests, and no hook, account for an exit status other than 0."""
        return bool(self._failed) and all(key.startswith(_BUILT + _TESTS) for key in self._failed)

    def failure_of(self, node: str, views: list[str]) -> str | None:
        """None if the node was built, none of its tests failed, and no view of it has an error."""
        parents = self._manifest["parent_map"]
        for key in self._failed:
            if key.startswith(_TESTS) and node in parents.get(key, ()):
                return f"its test {key.split('.')[2]} failed"
        if self.was_skipped(node):
            return f"dbt skipped it, after {self._failed[0]} failed"
        status = self.built.get(node, {}).get("status")
        unbuilt = (
            [view for view in views if view in self._failed] if status == "success" else [node]
        )
        return f"dbt could not build {unbuilt[0]}" if unbuilt else None

    def was_skipped(self, node: str) -> bool:
        return bool(self.built.get(node, {}).get("status") == "skipped")

    def refuses_refresh(self, node: str) -> bool:
        return self._manifest["nodes"][node]["config"].get("full_refresh") is False

    @cached_property
    def _manifest(self) -> Any:
        return json.loads((self._target / "manifest.json").read_bytes())
