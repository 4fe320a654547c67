"""Exposures as consumers."""

from lineage_sentinel.model.severity import Tier
from lineage_sentinel.onboarding.dbt.draft import Draft, Entry, is_text
from lineage_sentinel.onboarding.dbt.manifest import Exposure, Manifest


def add_consumers(manifest: Manifest, names: dict[str, str], default: Tier, draft: Draft) -> None:
    for _, exposure in sorted(manifest.exposures.items()):
        reads = _tables_behind(exposure, manifest, names)
        if not is_text(exposure.name):
            draft.skip("consumer", exposure, "its name is not a plain one")
        elif not reads:
            draft.skip("consumer", exposure, "it depends on no table")
        else:
            tier = _tier(exposure, default, draft).value
            entry = {"name": exposure.name, "tier": tier, "reads": reads}
            draft.consumers.append(entry | _for_notices(exposure))


def _tables_behind(exposure: Exposure, manifest: Manifest, names: dict[str, str]) -> list[str]:
    """A metric or an ephemeral model stands for the tables that it is made from."""
    parents = manifest.parent_map or {}
    waiting, seen = list(exposure.depends_on.nodes), set()
    while waiting:
        if (key := waiting.pop()) not in seen:
            seen.add(key)
            waiting += [] if key in names else parents.get(key, [])
    return sorted({names[key] for key in seen & names.keys()})


def _tier(exposure: Exposure, default: Tier, draft: Draft) -> Tier:
    stated = exposure.stated("tier")
    try:
        return default if stated is None else Tier(str(stated).strip().upper())
    except ValueError:
        # A bare 1 is the top tier to some teams, and the second to others.
        draft.skip("tier", exposure, f"meta.tier is not T0, T1, T2 or T3, so it is {default.value}")
        return default


def _for_notices(exposure: Exposure) -> Entry:
    email = exposure.owner.email if exposure.owner else None
    contact = [one for one in (email if isinstance(email, list) else [email]) if is_text(one)]
    given = {"product": is_text(exposure.label) and exposure.label, "contact": contact}
    return {key: value for key, value in given.items() if value}
