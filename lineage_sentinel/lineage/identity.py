"""Which names mean the same dataset.

Everything is stored under the names that events gave. This mapping is applied on reading, so
removing a wrong alias, or setting `links: false`, separates the datasets again.
"""

from bisect import insort
from collections.abc import Collection, Mapping
from datetime import datetime

import networkx as nx

from lineage_sentinel.config.matching import folds_case
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.lineage.declared import Declared
from lineage_sentinel.model.dated_names import DATE, SHORT_DATE, undated
from lineage_sentinel.model.facts import DatasetFacts
from lineage_sentinel.model.names import Name
from lineage_sentinel.model.time import EPOCH


class Identity:
    def __init__(self, rules: Rules, datasets: Mapping[Name, DatasetFacts]) -> None:
        self._rules = rules
        self._datasets = datasets
        self.declared = Declared(rules)
        self._canonical: dict[Name, Name] = {}
        self._spellings: dict[Name, list[Name]] = {}
        self._links: nx.Graph[Name] = nx.Graph()
        self._renamed: set[Name] = set()
        self._second_names: set[Name] = set()  # that `same_as` makes give way to another
        self.namespaces: set[str] = set()
        # For each name in lower case, the one spelling of it that is shown.
        self._cased: dict[Name, Name] = {}
        self._take_in(datasets.values())

    def canonical(self, name: Name) -> Name:
        known = self._canonical.get(name)
        if known is not None:
            return known
        plain = self._plain(name)
        of_any_day = Name(plain.namespace, SHORT_DATE.sub(DATE, plain.name))
        return self._canonical.get(plain) or self._canonical.get(of_any_day, plain)

    def spellings(self, dataset: Name) -> list[Name]:
        """Every name of a dataset, the canonical one first."""
        return self._spellings.get(dataset) or [dataset]

    def add(self, name: Name) -> Name:
        """Take note of a name, and return the canonical one."""
        if name not in self._canonical:
            plain = self._plain(name)
            if self._keeps_its_case(plain):
                self._cased.setdefault(_lowered(plain), plain)
            if plain not in self._canonical:
                self._settle(plain)
            if name != plain:
                self._canonical[name] = self._canonical[plain]
                # A new list, by which those that remember what the rules say see that it is stale.
                self._spellings[self._canonical[name]] = [
                    *self.spellings(self._canonical[name]),
                    name,
                ]
        return self._canonical[name]

    def knows(self, name: Name) -> bool:
        return name in self._canonical

    def forget(self, dataset: Name) -> None:
        for name in self._spellings.pop(dataset, ()):
            del self._canonical[name]
            self._renamed.discard(name)
            self._second_names.discard(name)
            self._links.remove_nodes_from([name])

    def has_links(self, facts: DatasetFacts) -> bool:
        is_linked = facts.symlinks or facts.renames or self.declared.same_as(facts.name)
        name = self._aliased(facts.name)
        return bool(is_linked) or self._cased.get(_lowered(name), name) != name

    def join(self, facts: DatasetFacts) -> bool:
        """Takes in one more path of a known table, if that changes nothing else about the table."""
        name, rules = facts.name, self._rules
        tables = {self._canonical.get(link) for link in facts.symlinks}
        table = tables.pop() if len(tables) == 1 else None
        if (
            table is None
            or facts.renames
            or self.knows(name)
            or self._rank(name) < self._rank(table)
        ):
            return False
        if any(
            self._plain(one) != one or self.declared.same_as(one) for one in (name, *facts.symlinks)
        ):
            return False
        spellings = self._spellings[table]
        last = spellings[-1]
        is_alike = rules.contract([name]) is rules.contract([last])
        is_alike &= rules.consumers_reading([name]) == rules.consumers_reading([last])
        is_allowed = all(rules.contract((name, link)).links for link in facts.symlinks)
        if not (is_alike and is_allowed) or self._plain(last) != last or self._keeps_its_case(name):
            return False
        self._link(facts, {})
        self._canonical[name] = table
        self.namespaces.add(name.namespace)
        insort(spellings, name, key=self._rank)
        return True

    def relink(self, facts: DatasetFacts) -> tuple[set[Name], set[Name]]:
        """Works out anew the datasets that it has to do with. Returns them, before and after."""
        old: set[Name] = set()
        members: dict[Name, DatasetFacts] = {}
        pending, seen = [facts.name], {facts.name}
        for name in pending:
            near = self.declared.same_as(name)
            if (dataset := self._canonical.get(self._plain(name))) and dataset not in old:
                old.add(dataset)
                near += self._spellings[dataset]
            if member := self._datasets.get(name):
                members[name] = member
                near += (*member.symlinks, *(earlier for earlier, _ in member.renames))
            pending += (other for other in dict.fromkeys(near) if other not in seen)
            seen.update(near)
        for dataset in old:
            self.forget(dataset)
        self._take_in([members[name] for name in sorted(members)])
        return old, {self._canonical[name] for name in members}

    def was_renamed(self, name: Name) -> bool:
        return self._plain(name) in self._renamed

    def _take_in(self, datasets: Collection[DatasetFacts]) -> None:
        """None of them is known yet, and they have links only to each other."""
        linked = (name for facts in datasets for name in (facts.name, *facts.symlinks))
        for name in filter(self._keeps_its_case, map(self._aliased, linked)):
            self._cased[_lowered(name)] = max(name, self._cased.get(_lowered(name), name))
        written: dict[Name, datetime] = {}
        for facts in datasets:
            if facts.written_at is not None:
                plain = self._plain(facts.name)
                written[plain] = max(facts.written_at, written.get(plain, EPOCH))
        for facts in datasets:
            self._link(facts, written)
        for facts in datasets:
            self.add(facts.name)

    def _plain(self, name: Name) -> Name:
        name = self._aliased(name)
        if self._keeps_its_case(name):
            return self._cased.get(_lowered(name), name)
        return _lowered(name) if folds_case(name.namespace) else name

    def _keeps_its_case(self, name: Name) -> bool:
        """0.1.0 folded only Snowflake's names. Its stores know others as they were spelled."""
        return folds_case(name.namespace) and not name.namespace.startswith("snowflake://")

    def _aliased(self, name: Name) -> Name:
        namespace = self._rules.aliases.get(name.namespace, name.namespace)
        text = undated(name.name)  # as a person types it, or as 0.1.0 stored it
        return Name(namespace, text)

    def _link(self, facts: DatasetFacts, written: dict[Name, datetime]) -> None:
        # A name that was written again after its rename is a staging table, not a past name.
        earlier = (name for name, at in facts.renames if written.get(self._plain(name), at) <= at)
        for other in (*facts.symlinks, *earlier):
            pair = self._plain(facts.name), self._plain(other)
            if self._rules.contract(pair).links:
                self._links.add_edge(*pair)
                if other not in facts.symlinks:
                    self._renamed.add(pair[1])
        self._link_declared([facts.name, *facts.symlinks])

    def _link_declared(self, names: list[Name]) -> None:
        for name in names:
            for other in self.declared.same_as(name):
                pair = self._plain(name), self._plain(other)
                if pair[0] != pair[1]:
                    self._links.add_edge(*pair)
                    # Only a name in a warehouse's namespace can be measured, so that one is kept.
                    measurable = [one.namespace in self._rules.warehouses for one in pair]
                    self._second_names.add(pair[1] if measurable == [True, False] else pair[0])
                if other not in names:
                    names.append(other)

    def _settle(self, plain: Name) -> None:
        linked = plain in self._links
        group = nx.node_connected_component(self._links, plain) if linked else {plain}
        ranked = sorted(group, key=self._rank)
        self.namespaces.update(name.namespace for name in group)
        self._spellings[ranked[0]] = ranked
        self._canonical.update(dict.fromkeys(ranked, ranked[0]))

    def _rank(self, name: Name) -> tuple[bool, bool, bool, int, Name]:
        """People know a table by its current name in a catalogue, rather than by its path."""
        is_path = "/" in name.name.removeprefix("table/")
        depth = name.namespace.partition("://")[2].count("/")
        return name in self._renamed, name in self._second_names, is_path, depth, name


def _lowered(name: Name) -> Name:
    return Name(name.namespace, name.name.lower())
