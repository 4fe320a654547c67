import socket
import subprocess
import sys

import pytest

from lineage_sentinel.model.measurements import ProfileTask, TrustedTask
from lineage_sentinel.model.names import Name
from tests.support.warehouses import ANY_ROWS, ENDLESS, MARCH_2, expect, query

OTHERS = "from pg_stat_activity where datname = current_database() and pid <> pg_backend_pid()"


def test_gx_is_not_imported_until_a_suite_runs():
    code = "import sys, lineage_sentinel.workers.pool; print('great_expectations' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize("name", ['x"; drop table payments; --', "Mixed Case", "a :b 'c'"])
def test_a_name_is_only_ever_an_identifier(shop, name):
    assert "has no table" in shop.measure(ANY_ROWS, name=f"public.{name}").error
    quoted = name.replace('"', '""')
    shop.sql(f'create view "{quoted}" as select id, paid_on as "Paid On" from payments')
    unique = expect("column_values_to_be_unique", "id")
    fields = {"name": f"public.{name}", "partition_by": "Paid On", "window": MARCH_2}
    assert shop.verdicts(unique, **fields)[0].value == 0.5
    assert shop.sql("select count(*) from payments") == 6


def test_a_namesake_in_another_database_is_not_measured(postgres):
    name = "postgres.public.payments"
    assert f"has no table {name}" in postgres.measure(ANY_ROWS, name=name).error
    assert postgres.measure(ANY_ROWS, name=name, table="public.payments").rows == 6


def test_a_bad_suite_or_an_unlisted_warehouse_is_an_error(sqlite):
    assert "expectations" in sqlite.measure().error
    request = sqlite.request(ANY_ROWS)
    request.dataset = Name("mysql://other", "payments")
    assert "no warehouse for mysql://other" in sqlite.measurer.measure(request)[0].error
    request = sqlite.request(ANY_ROWS)
    del sqlite.suites[request.suite.path]
    assert (
        f"no longer names the suite {request.suite.path}"
        in sqlite.measurer.measure(request)[0].error
    )


def test_an_unreachable_warehouse_is_named_without_its_password(sqlite):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        sqlite.configure(f"postgresql://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}/shop")
        error = sqlite.measure(ANY_ROWS).error
    assert error.startswith("cannot connect")
    assert "hunter2" not in error


def test_a_missing_driver_names_its_extra(sqlite, monkeypatch):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    sqlite.configure("mysql+pymysql:///shop")
    assert "install the `mysql` extra" in sqlite.measure(ANY_ROWS).error


def test_a_sqlite_file_is_never_created(sqlite):
    sqlite.configure(f"sqlite:///{sqlite.folder}/typo.db")
    assert "no SQLite database" in sqlite.measure(ANY_ROWS).error
    assert not (sqlite.folder / "typo.db").exists()


def test_a_slow_query_times_out_and_the_next_request_works(shop):
    shop.configure(shop.url, timeout="1s")
    assert shop.measure(ENDLESS).error.startswith("timed out after 1 s")
    assert shop.measure(ANY_ROWS).rows == 6


def test_a_suite_cannot_write(shop):
    [finding] = shop.verdicts(query("delete from payments returning id"))
    assert finding.status == "error"
    assert shop.sql("select count(*) from payments") == 6


def test_a_role_that_may_only_select_is_enough(postgres):
    role = f"{postgres.engine.url.database}_reader"
    postgres.sql(f"create role {role} login password 'reader'")
    try:
        url = postgres.engine.url.set(username=role, password="reader")
        postgres.configure(url.render_as_string(hide_password=False))
        assert "permission denied" in postgres.measure(ANY_ROWS).error
        postgres.sql(f"grant select on payments to {role}")
        assert postgres.measure(ANY_ROWS, partition_by="paid_on", partitions={}).rows == 6
        assert postgres.profile(key=("id",), buckets={"amount": ()}).problems == {}
    finally:
        postgres.sql(f"drop owned by {role}", f"drop role {role}")


def test_one_connection_is_reused_holds_no_lock_and_is_closed(postgres):
    sessions = set()
    for _ in range(3):
        postgres.measure(ANY_ROWS, query("select nonsense"))
        sessions.add(postgres.sql(f"select string_agg(pid || state, ',') {OTHERS}"))
    [session] = sessions
    assert session.lstrip("0123456789") == "idle"
    postgres.measurer.close()
    postgres.sql(f"select pg_sleep(0.2) {OTHERS}")
    assert postgres.sql(f"select count(*) {OTHERS}") == 0


def test_a_lost_connection_is_one_error_and_is_replaced(postgres):
    hang_up = query("select pg_terminate_backend(pg_backend_pid())")
    assert postgres.measure(hang_up, ANY_ROWS).error.startswith("lost the connection")
    assert postgres.measure(ANY_ROWS).rows == 6
    postgres.sql(f"select pg_terminate_backend(pid, 5000) {OTHERS}")
    assert postgres.measure(ANY_ROWS).rows == 6


def test_suites_run_on_mariadb(mariadb):
    findings = mariadb.verdicts(
        expect("column_values_to_not_be_null", "email"),
        expect("column_values_to_be_unique", "id"),
        expect("column_values_to_be_between", "amount", max_value=100),
        expect("column_values_to_match_regex", "email", regex="@"),
        expect("column_values_to_be_of_type", "id", type_="INTEGER"),
        expect("column_mean_to_be_between", "amount", min_value=1),
        expect("compound_columns_to_be_unique", column_list=["id", "amount"]),
        name="payments",
        partition_by="paid_on",
        window=MARCH_2,
    )
    assert [(finding.status, finding.value) for finding in findings] == [
        *[("critical", share) for share in (0.5, 0.5, 0.25, 0.5)],
        ("ok", None),
        ("ok", None),
        ("ok", 0),
    ], [finding.detail for finding in findings]


def test_a_mariadb_session_cannot_write_and_times_out(mariadb):
    url = mariadb.url.replace("mysql+pymysql", "mariadb")
    mariadb.configure(url)
    for statement in ("delete from payments returning id", "drop table payments"):
        assert mariadb.verdicts(query(statement), name="payments")[0].status == "error"
    mariadb.configure(url, timeout="1s")
    slow = query("select 1 from seq_1_to_99999999999 where seq + 1 = 0")
    assert mariadb.measure(slow, name="payments").error.startswith("timed out after 1 s")
    assert mariadb.profile().rows == 6


def test_a_mariadb_user_that_may_only_select_is_enough(mariadb):
    name = f"{mariadb.engine.url.database}_r"
    user = f"{name}@'{mariadb.engine.url.host}'"
    mariadb.sql(f"create user {user} identified by 'reader'", f"grant select on payments to {user}")
    try:
        url = mariadb.engine.url.set(username=name)
        mariadb.configure(str(url), connect_args={"password": "reader", "connect_timeout": "5"})
        assert "reader" not in repr(mariadb.project)
        unique = expect("column_values_to_be_unique", "id")
        assert mariadb.verdicts(unique, name="payments")[0].status == "critical"
        assert mariadb.profile(key=("id",), buckets={"amount": ()}).problems == {}
    finally:
        mariadb.sql(f"drop user {user}")


def test_a_write_is_measured_in_its_staged_copy_or_else_in_place(shop):
    def step(action, **tasks):
        trusted = TrustedTask(action, "good_payments", MARCH_2.end)
        request = shop.ask(trusted=trusted, partition_by="paid_on", window=MARCH_2, **tasks)
        request.id = 1 if action == "stage" else 2
        return shop.measurer.measure(request)

    staging, profile = step("stage", profile=ProfileTask())
    assert ("`writer` URL" in staging.error, profile.rows) == (True, 4)

    shop.configure(shop.url, writer=shop.url)
    step("stage")
    shop.sql("delete from payments")
    staging, profile = step("stage", profile=ProfileTask())
    assert (staging.source, staging.error, profile.rows) == ("trusted view", None, 4)
    assert [measurement.error for measurement in step("publish")] == [None]
    assert shop.sql("select count(*) from good_payments") == 4
