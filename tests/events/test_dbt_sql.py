"""What is read from dbt's compiled SQL, since its column lineage leaves it out."""

import pytest

from tests.events.builders import dataset, fed_by, job_type, parse


def model(query, *ephemeral):
    config = {"config": {"materialized": "ephemeral"}}
    return parse(
        inputs=[dataset("d.s.t"), *(dataset(name, dbt_model=config) for name in ephemeral)],
        outputs=[dataset("d.s.o", **fed_by("d.s.t"))],
        job=job_type("DBT", "MODEL") | {"sql": {"query": query}},
    )


def test_sql_that_does_not_parse_gives_an_ephemeral_model_every_table():
    query = "with __dbt__cte__a as (select 1 from d.raw.one ?! join d.raw.two) select from from"
    _, a = model(query, "d.s.a").inputs

    assert [one.name for one in a.inputs] == ["d.raw.one", "d.raw.two"]


def test_each_ephemeral_model_gets_the_tables_that_it_only_joins():
    query = """
        with __dbt__cte__deep as (select * from d.raw.deep),
        __dbt__cte__a as (
            -- from d.raw.comment )
            select ') from d.raw.text', extract(day from x.y.z), 1 is distinct from x.y.z
            from "d"."raw"."Stations" JOIN (select 1 from __dbt__cte__deep) q on true
        ), __dbt__cte__b as (select 1 from d.raw.other)
        select x from d.s.t, __dbt__cte__a, __dbt__cte__b
    """
    _, a, b = model(query, "d.s.a", "d.s.b").inputs

    assert [one.name for one in a.inputs] == ["d.raw.Stations", "d.raw.deep"]
    assert [one.name for one in b.inputs] == ["d.raw.other"]


@pytest.mark.parametrize(
    ("query", "keys"),
    [
        ("select x from t left join u USING (A, b), v where c = 1", ["a", "b"]),
        ('select x from t join (select 1 b) u on t."a" = u.b and c > 1 where d = 1', ["a", "c"]),
        ("select x from t join u on lower(t.a)::text between u.b and u.c", ["a"]),
        ("select x from t, u where t.a = u.b and t.c = 1", ["a"]),
        ("select distinct on (a) x from t where b = 'join u on c = d'", []),
        ("/* never closed '\" join u using (a)", []),
    ],
)
def test_join_keys_shape_the_output(query, keys):
    (output,) = model(query).outputs

    assert [(one.dataset.name, one.name) for one in output.shaped_by] == [
        ("d.s.t", key) for key in keys
    ]
