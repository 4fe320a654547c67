from tests.cli.conftest import cli, write  # noqa: F401
