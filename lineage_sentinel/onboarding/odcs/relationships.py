"""`relationships`: foreign keys, within one contract or to another that is imported with it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from lineage_sentinel.onboarding.odcs.contract import Column, Contract, Table, called
from lineage_sentinel.onboarding.odcs.draft import NOT_ONE_ROW, TableDraft
from lineage_sentinel.onboarding.odcs.limits import Limits
from lineage_sentinel.onboarding.odcs.nodes import Node, UnusableError
from lineage_sentinel.onboarding.odcs.servers import Site

_BY_ID = re.compile(r"/?schema/([^/]+)/properties/([^/]+)")


class _Target(NamedTuple):
    contract: Contract
    table: Table
    column: Column


def add_relationships(draft: TableDraft, contract: Contract, others: Sequence[Contract]) -> None:
    for node, column in draft.table.levels:
        with node["relationships"].attempt("relationship"):
            for link in node["relationships"].items():
                with link.attempt("relationship"):
                    if link["type"].word() not in ("", "foreignkey"):
                        raise UnusableError("only a foreignKey is checked")
                    key = [column] if column else _own(draft, contract, link)
                    to = [_find(end.text(), contract, others) for end in link["to"].one_or_more()]
                    _add(draft, contract, key, to)


def _own(draft: TableDraft, contract: Contract, link: Node) -> list[Column]:
    key = []
    for end in link["from"].one_or_more():
        column = called(end.text(), draft.table.columns) or _find(end.text(), contract, ()).column
        if column not in draft.table.columns:
            raise UnusableError("its `from` is in another table: state it under that one")
        key.append(column)
    return key


def _find(reference: str, contract: Contract, others: Sequence[Contract]) -> _Target:
    file, _, path = reference.rpartition("#")
    holders = [contract]
    if file:
        wanted = os.path.realpath(Path(contract.node.file).parent / file.removeprefix("file://"))
        holders = [other for other in others if os.path.realpath(other.node.file) == wanted]
        if not holders:
            raise UnusableError("it refers to a contract that is not among the files imported")
    for holder in holders:
        if ids := _BY_ID.fullmatch(path):
            table = next((table for table in holder.tables if table.id == ids[1]), None)
            column = next((c for c in table.columns if c.id == ids[2]), None) if table else None
        else:
            table_name, _, column_name = path.rpartition(".")
            table = called(table_name, holder.tables)
            column = called(column_name, table.columns) if table else None
        if table and column:
            return _Target(holder, table, column)
    raise UnusableError("it names no column of a table in the contract")


def _add(draft: TableDraft, contract: Contract, key: list[Column], to: list[_Target]) -> None:
    if not key or len(key) != len(to) or any(end.table is not to[0].table for end in to):
        raise UnusableError("`from` and `to` must be as many columns, each side of one table")
    draft.check_measurable()
    parent = to[0].table
    site = draft.site if to[0].contract is contract else _beside(draft.site, to[0].contract)
    if (parts := site.parts(parent.name)) is None:
        raise UnusableError("it needs the parent's full name: add a server to the contract")
    name = site.dataset(parent.name)
    if len(key) == 1:
        reference = {"column": key[0].name, "to": name, "key": to[0].column.name, **NOT_ONE_ROW}
        references = draft.entry.setdefault("references", [])
        if reference in references:
            return
        if all((other["column"], other["to"]) != (key[0].name, name) for other in references):
            references.append(reference)
            return
    if draft.site.path is not None:
        raise UnusableError("it needs a query of two datasets, and a rule on files reads one")
    own = [f"c.{draft.column_sql(column)}" for column in key]
    theirs = [f"p.{draft.column_sql(end.column)}" for end in to]
    joined = " and ".join(f"{a} = {b}" for a, b in zip(own, theirs, strict=True))
    present = " and ".join(f"{column} is not null" for column in own)
    tables = f"{draft.table_sql} c left join {draft.sql_of(parts)} p on {joined}"
    query = f"select count(*) from {tables} where {present} and {theirs[0]} is null"
    draft.query(f"{', '.join(column.name for column in key)} to {name}", query, Limits(high=0))


def _beside(site: Site, parent: Contract) -> Site:
    near = [other for other in parent.sites if other.namespace == site.namespace]
    near = [other for other in near if other.server == site.server] or near
    if len(near) != 1:
        raise UnusableError("the parent's contract has no one server in the same warehouse")
    return near[0]
