"""Source freshness. dbt sends no event for it, so only the warehouse can show a source fresh."""

from lineage_sentinel.config.problems import did_you_mean
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.model.errors import UsageError
from lineage_sentinel.onboarding.dbt.draft import Draft, is_text, qualified
from lineage_sentinel.onboarding.dbt.keys import is_column
from lineage_sentinel.onboarding.dbt.manifest import Age, Manifest, Source

_MINUTES = {"minute": 1, "hour": 60, "day": 1440}
_LONGEST = 3650 * _MINUTES["day"]
# Any other adapter's namespaces start with its own name.
_SCHEMES = {
    "athena": "awsathena",
    "fabric": "fabric-warehouse",
    "glue": "arn",
    "sqlserver": "mssql",
    "watsonx_presto": "presto",
}


def warehouses_for(manifest: Manifest, rules: Rules, chosen: str | None) -> list[str]:
    """The namespaces of the project's warehouses that could be the one that dbt builds in."""
    if chosen is not None:
        namespace = rules.aliases.get(chosen, chosen)
        if namespace not in rules.warehouses:
            hint = did_you_mean(namespace, rules.warehouses)
            raise UsageError(f"--namespace is not one of the `warehouses` in sentinel.yml{hint}")
        return [namespace]
    adapter = manifest.metadata.adapter_type or ""
    spellings = {name: name for name in rules.warehouses} | rules.aliases
    scheme = _SCHEMES.get(adapter, adapter)
    found = {name for given, name in spellings.items() if given.partition(":")[0] == scheme}
    return sorted(found & rules.warehouses)


def add_freshness(
    manifest: Manifest, names: dict[str, str], warehouses: list[str], draft: Draft
) -> None:
    for key in sorted(manifest.sources.keys() & names.keys()):
        source = manifest.sources[key]
        promise = source.freshness
        if promise is None or not (_minutes(promise.error_after) or _minutes(promise.warn_after)):
            continue
        age = _minutes(promise.error_after)
        if reason := _obstacle(source, age, promise.filter) or _lack(warehouses):
            draft.skip("freshness", source, reason)
            continue
        freshness = {
            "max_age": _duration(age),
            "column": source.loaded_at_field,
            "check_every": _duration(min(max(age // 4, 1), 60)),
        }
        # In any other namespace, such as a developer's, nothing would ever show it fresh.
        entry = {"name": names[key], "namespace": warehouses[0], "freshness": freshness}
        draft.datasets.append(entry)


def _obstacle(source: Source, age: int, where: str | None) -> str | None:
    if not age:
        return "it has only a warn_after, and a missed deadline here is a breach"
    if not is_column(source.loaded_at_field):
        return "its loaded_at_field is missing, or is not a plain column"
    if where:
        return "it has a filter, and the whole table would be read without it"
    if not is_text(qualified(source, source.identifier or source.name)):
        return "its identifier is not a plain name"
    return None


def _lack(warehouses: list[str]) -> str | None:
    if not warehouses:
        return "no event reports it: add dbt's warehouse to sentinel.yml, and import again"
    if len(warehouses) > 1:
        return f"say with --namespace which warehouse is dbt's: {', '.join(warehouses)}"
    return None


def _minutes(age: Age | None) -> int:
    minutes = (age.count or 0) * _MINUTES.get(age.period or "", 0) if age else 0
    return min(max(minutes, 0), _LONGEST)


def _duration(minutes: int) -> str:
    return f"{minutes}m" if minutes % 60 else f"{minutes // 60}h"
