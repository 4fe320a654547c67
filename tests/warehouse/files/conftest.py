import pytest

from tests.warehouse.files.lake import Lake


@pytest.fixture
def lake(tmp_path):
    return Lake(tmp_path)
