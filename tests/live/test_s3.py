"""Files and lake tables in a bucket, which moto serves on this machine."""

import os
import subprocess
import uuid
from pathlib import Path

import httpx
import pytest
from pyarrow import fs, parquet

from lineage_sentinel.model.errors import UnavailableError, UsageError
from lineage_sentinel.model.measurements import ProfileTask, ReferenceTask
from lineage_sentinel.model.metadata import SweepTask
from lineage_sentinel.model.names import Name
from lineage_sentinel.warehouse.files import reach
from tests.support.server import free_port
from tests.support.waiting import wait_until
from tests.support.warehouses import MARCH_2, NAMESPACE, expect
from tests.warehouse.files.lake import DeltaSales, IcebergSales, Lake, sales

pytestmark = pytest.mark.live

KEYS = {"region": "us-east-1", "access_key_id": "testing", "secret_access_key": "testing"}
SUMMARY = ProfileTask(summaries=["amount"])


@pytest.fixture(scope="module", autouse=True)
def no_other_account():
    """No client is to look for a region or for keys anywhere but in its arguments."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield


@pytest.fixture(scope="module")
def endpoint(no_other_account):
    usual = Path(__file__).parents[2] / ".venv-moto/bin"
    command = Path(os.environ.get("MOTO_BIN", usual)).absolute() / "moto_server"
    if not command.exists():
        pytest.fail(f"there is no {command}: `make test-live` installs it", pytrace=False)
    port = free_port()
    url, quiet = f"http://127.0.0.1:{port}", subprocess.DEVNULL

    def answers():
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    arguments = [command, "-H", "127.0.0.1", "-p", str(port)]
    with subprocess.Popen(arguments, stdout=quiet, stderr=quiet) as server:
        try:
            wait_until(answers, "moto to start")
            yield url
        finally:
            server.kill()


class Bucket(Lake):
    def __init__(self, folder, endpoint):
        super().__init__(folder)
        self.name, self.arguments = f"lake-{uuid.uuid4().hex[:8]}", KEYS | {"endpoint": endpoint}
        self.s3 = fs.S3FileSystem(
            endpoint_override=endpoint,
            region=KEYS["region"],
            access_key=KEYS["access_key_id"],
            secret_key=KEYS["secret_access_key"],
            allow_bucket_creation=True,
        )
        self.s3.create_dir(self.name)
        self.point_at(self.name)

    def point_at(self, path, **arguments):
        self.configure(f"s3://{path}", connect_args=self.arguments | arguments)

    def put(self, key, data):
        with self.s3.open_output_stream(f"{self.name}/{key}") as written:
            written.write(data) if isinstance(data, bytes) else parquet.write_table(data, written)


@pytest.fixture
def bucket(tmp_path, endpoint):
    return Bucket(tmp_path, endpoint)


def test_parquet_and_csv_are_measured_in_a_bucket(bucket):
    bucket.put("raw/sales/day=2026-03-01/broken.parquet", b"not Parquet")
    bucket.put("raw/sales/day=2026-03-02/a b?[1]#%41.parquet", sales(2, 1, 2, 6))
    bucket.put("raw/sales-old/day=2026-03-02/a.parquet", sales(2, 100))
    bucket.put("raw/known.csv", "amount;name\r\n1;é\r\n2;b\r\n".encode("utf-16"))
    parent = ReferenceTask("known", "amount", Name(NAMESPACE, "raw/known.csv"), None, "amount")
    task = ProfileTask(summaries=["amount"], references=[parent], monitored=True)
    for name in ("raw/sales", "/raw/sales/", f"s3a://{bucket.name}/raw/sales"):
        taken = bucket.look(name, task, window=MARCH_2)
        assert (taken.error, taken.problems) == (None, {})
        assert (taken.columns["amount"].mean, taken.orphans) == (3, {"known": 1})
    rising = expect("column_values_to_be_increasing", "amount")
    small = expect("column_max_to_be_between", "amount", max_value=5)
    found = bucket.verdicts(rising, small, name="raw/sales", window=MARCH_2)
    assert [finding.status for finding in found] == ["ok", "critical"]
    assert "broken.parquet" in bucket.look("raw/sales").error


def test_a_new_object_shows_in_a_sweep(bucket):
    def changed(token):
        [taken] = bucket.measurer.measure(bucket.ask("", sweep=SweepTask({"sales": token})))
        return taken.swept.changed

    bucket.put("sales/a.parquet", sales(1, 1))
    token = changed(None)["sales"].token
    assert changed(token) == {}
    bucket.put("sales/b.parquet", sales(2, 1, 2))
    assert (list(changed(token)), bucket.metadata("sales").rows) == (["sales"], 3)


def test_nothing_outside_the_prefix_is_read(bucket):
    bucket.put("raw/t.parquet", sales(1, 1))
    bucket.put("raw-private/t.parquet", sales(1, 1, 2))
    bucket.point_at(f"{bucket.name}/raw")
    assert [bucket.look(name).rows for name in ("raw/t.parquet", "t.parquet")] == [1, 1]
    private = f"s3://{bucket.name}/raw-private/t.parquet"
    for name in ("../raw-private/t.parquet", private):
        assert "leads outside" in bucket.look(name).error
    [problem] = bucket.rules("t.parquet", f"select count(*) from read_parquet('{private}')")
    assert "Permission Error" in problem


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_a_table_is_read_through_its_log(bucket, endpoint, kind):
    if kind == "delta":
        options = {f"aws_{name}": value for name, value in bucket.arguments.items()}
        table = DeltaSales(f"s3://{bucket.name}", allow_http="true", **options)
    else:
        options = {f"s3.{name.replace('_', '-')}": v for name, v in bucket.arguments.items()}
        table = IcebergSales(f"s3a://{bucket.name}", bucket.folder, **options)
    for rows in (sales(1, 1), sales(2, 2, 3), sales(3, 4)):
        table.append(rows)
    known = bucket.look(table.name, partition_by="day", partitions={}).partitions
    table.overwrite(sales(2, 9))
    taken = bucket.look(table.name, SUMMARY, partition_by="day", partitions=known)
    assert (taken.window, taken.rows, taken.columns["amount"].min) == (MARCH_2, 1, 9)
    table.delete(2)
    assert (bucket.look(table.name, window=MARCH_2).rows, bucket.metadata(table.name).rows) == (
        0,
        2,
    )


def test_a_bucket_that_cannot_be_reached_is_not_taken_for_an_empty_one(bucket):
    reach(bucket.project.warehouses[NAMESPACE])
    bucket.point_at("mistyped")
    with pytest.raises(UsageError, match="no bucket or folder at s3://mistyped"):
        reach(bucket.project.warehouses[NAMESPACE])
    bucket.point_at(bucket.name, endpoint=f"http://127.0.0.1:{free_port()}")
    with pytest.raises(UnavailableError, match="cannot read s3://"):
        reach(bucket.project.warehouses[NAMESPACE])
    [taken] = bucket.measurer.measure(bucket.ask("", sweep=SweepTask({"sales": "known"})))
    assert (taken.swept, "cannot read" in taken.error) == (None, True)
