"""The events of one dbt invocation or one DAG run, sent as they happen."""

from datetime import timedelta

from tests.support.world import dataset, event


def table(model):
    return model if "." in model else f"shop.app.{model}"


def _kind(integration, job_type):
    return {"jobType": {"processingType": "BATCH", "integration": integration, "jobType": job_type}}


class _Build:
    def __init__(self, w, start, name, facets, window=None):
        self.w, self.run, self.name, self.failed = w, w.new_run(), name, False
        self._own = {"job_facets": facets, "window": window}
        w.send(event("START", name, self.run, start, **self._own))

    def _job(self, name, facets, ok, start, end, **more):
        w, run = self.w, self.w.new_run()
        parent = {"run": {"runId": self.run}, "job": {"namespace": "etl", "name": self.name}}
        more |= {"job_facets": facets, "parent": parent, "window": self._own["window"]}
        for kind, sides in (("START", start), ("COMPLETE" if ok else "FAIL", end)):
            sent = event(kind, name, run, w.now + timedelta(seconds=1), *sides, **more)
            w.send(sent | {"producer": "https://example.com/1.54.0/integration/dbt"})
        self.failed |= not ok
        return self

    def end(self, failed=False, *, kind=None, **facets):
        kind = kind or ("FAIL" if failed or self.failed else "COMPLETE")
        now = self.w.now + timedelta(seconds=1)
        self.w.send(event(kind, self.name, self.run, now, **self._own, **facets))


class Dbt(_Build):
    """`dbt-ol build` in its default mode. A model with no dot in its name is `shop.app.NAME`."""

    def __init__(self, w, start=None, window=None):
        start = start or w.now + timedelta(minutes=1)
        super().__init__(w, start, "dbt-run-shop", _kind("DBT", "JOB"), window)

    def model(self, name, reads=(), kind="table", *, ok=True, rows=None, alias=None, **more):
        config = {"materialized": kind, "incremental": more.pop("incremental", {})}
        output = dataset(table(alias or name), rows=rows, dbt_model={"config": config})
        node = {"unique_id": f"model.shop.{name}", "database": "shop", "schema": "app"}
        facets = _kind("DBT", "MODEL") | {"dbt_node": node}
        if sql := more.pop("sql", None):
            facets["sql"] = {"query": sql}
        ephemeral = {"config": {"materialized": "ephemeral"}}
        inlined = [dataset(table(one), dbt_model=ephemeral) for one in more.pop("inlines", ())]
        reads = [*map(table, reads), *inlined]
        output["facets"] |= dataset(table(name), lineage=more.pop("lineage", None))["facets"]
        return self._job(name, facets, ok, (reads, [output]), (reads, [output] * ok), **more)

    def test(self, on, failures=0, *, kind="unique", column="id", name=None):
        """With `failures=None`, it was skipped."""
        result = {"assertion": kind, "name": name or f"{kind}_{on}_{column}", "column": column}
        results = [result | {"success": failures == 0, "actual": failures}]
        tested = dataset(table(on), dataQualityAssertions={"assertions": results})
        sides = ([table(on)], []), ([tested], [])
        return self._job(f"{on}.build.test", _kind("DBT", "TEST"), failures == 0, *sides)


class Dag(_Build):
    def __init__(self, w, start, window):
        super().__init__(w, start, "nightly", _kind("AIRFLOW", "DAG"), window)

    def task(self, name, reads=(), writes=(), *, ok=True, **more):
        sides = reads, writes
        return self._job(f"nightly.{name}", _kind("AIRFLOW", "TASK"), ok, sides, sides, **more)

    def check(self, name, *, ok=True):
        results = {"assertions": [{"assertion": "not_null", "column": "id", "success": ok}]}
        return self.task(f"check_{name}", [dataset(name, dataQualityAssertions=results)], ok=ok)
