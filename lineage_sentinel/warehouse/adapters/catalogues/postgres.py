"""PostgreSQL's statistics, which are estimates and lag by some seconds. They prove nothing."""

from collections.abc import Sequence
from typing import Any

from lineage_sentinel.model.metadata import TableState
from lineage_sentinel.warehouse.adapters.catalogues.base import Catalogue, token_of

_SMALL = 2**20  # bytes; a count of so little costs no more than the query below
# A table's parts are itself and its partitions. Their sizes would wait for a load's lock.
_STATES = """
    with recursive asked as (
        select oid, relname, relkind from pg_class
        where relname in :tables and relkind in ('r', 'p', 'm', 'v', 'f') and case
            when cast(:schema as text) is null then pg_table_is_visible(oid)
            else relnamespace = (select oid from pg_namespace where nspname = :schema) end
    ), parts as (
        select oid as whole, oid as part from asked
        union all
        select whole, inhrelid from parts join pg_inherits on inhparent = part
    ), locked as (
        select distinct relation from pg_locks
        where mode = 'AccessExclusiveLock'
            and database = (select oid from pg_database where datname = current_database())
    ), numbers as (
        select whole, part, relkind, relfilenode, reltuples, relation is not null as is_locked,
            relpages * current_setting('block_size')::bigint as analyzed_size,
            case when relation is null then coalesce(pg_relation_size(part), 0) else 0 end as size,
            pg_stat_get_live_tuples(part) as live, pg_stat_get_dead_tuples(part) as dead,
            pg_stat_get_tuples_inserted(part) + pg_stat_get_tuples_updated(part) as written,
            pg_stat_get_tuples_deleted(part) as deleted
        from parts join pg_class on oid = part left join locked on relation = part
    ), judged as (
        select *, size > 0 and (
            live + dead = 0 or (size = analyzed_size and reltuples > 0 and live > 1.1 * reltuples)
        ) as is_doubtful
        from numbers
    )
    select relname as name, bool_or(is_locked) as is_locked, bool_or(is_doubtful) as is_doubtful,
        bool_and(judged.relkind in ('r', 'p', 'm')) as is_stored,
        pg_is_in_recovery() as is_standby,
        bool_or(is_doubtful and reltuples <= 0) as is_unknown,
        sum(case when size = 0 then 0 when is_doubtful then greatest(reltuples::bigint - dead, 0)
            else live end) as estimate,
        sum(size) as size, sum(written) as written, sum(deleted) as deleted,
        md5(string_agg(relfilenode::text, ' ' order by part)) as files,
        md5(string_agg(part::text, ' ' order by part) filter (where written > 0)) as storage,
        (select md5(string_agg(attname || ' ' || atttypid, ' ' order by attnum)) from pg_attribute
            where attrelid = whole and attnum > 0 and not attisdropped) as columns
    from asked join judged on whole = oid
    group by relname, whole"""


class PostgresCatalogue(Catalogue):
    def states(
        self, catalog: str | None, schema: str | None, tables: Sequence[str]
    ) -> dict[str, TableState]:
        rows = self.select(_STATES, tables, schema=schema)
        return {row.name: self._state(schema, row) for row in rows}

    def _state(self, schema: str | None, row: Any) -> TableState:
        if row.is_locked:
            return TableState("locked", is_locked=True)
        if not row.is_stored:
            return TableState(token_of(row.columns))
        token = token_of(row.columns, row.files, row.size, row.written, row.deleted)
        state = TableState(token, int(row.estimate), is_estimate=True, size=int(row.size))
        state.lags = True
        if not row.is_standby:  # which does not see the primary's counters
            state.counter, state.storage = int(row.written), row.storage or ""
        # After a reset the statistics miss rows, and an ANALYZE just after a load counts it twice.
        if row.is_doubtful and row.size <= _SMALL:
            state.rows, state.is_estimate = self.count(schema, row.name), False
        elif row.is_unknown:
            state.rows = None
        return state
