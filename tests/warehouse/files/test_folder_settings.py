import pydantic
import pytest

from lineage_sentinel.config.connections import WarehouseSettings


def test_memory_is_written_with_its_unit():
    assert WarehouseSettings(url="file:///data").memory == 2 * 10**9
    assert WarehouseSettings(url="file:///data", memory="1.5 GiB").memory == 3 * 2**29


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"memory": "2048"}, "at least 512MB"),
        ({"memory": "plenty"}, "memory"),
        ({"connect_args": {"endpont": "http://minio:9000"}}, "endpoint"),
        ({"connect_args": {"access_key_id": "a"}}, "needs both"),
    ],
)
def test_a_setting_that_would_not_work_is_refused(settings, cause):
    with pytest.raises(pydantic.ValidationError, match=cause):
        WarehouseSettings(url="s3://lake", **settings)
