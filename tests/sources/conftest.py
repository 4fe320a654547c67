import pytest

from tests.support.sourced import Platform


@pytest.fixture
def platform(tmp_path, request):
    """Makes one, on SQLite unless another database is named."""
    made = []

    def make(*contracts, on="sqlite"):
        made.append(Platform(tmp_path, request.getfixturevalue(f"{on}_url"), *contracts))
        return made[-1]

    yield make
    for one in made:
        one.shop.measurer.close()
