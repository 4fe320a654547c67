"""A payments warehouse on PostgreSQL, and the real dbt project that builds it."""

import os
import re
import shutil
import subprocess
from datetime import UTC, datetime, timedelta
from pathlib import Path

import sqlalchemy as sa

HERE = Path(__file__).parent


class Pipeline:
    """`env` is what dbt and the Sentinel project need to find the warehouse."""

    def __init__(self, url, folder, dbt_bin):
        # dbt writes its logs and artifacts beside the project, so each test has a copy.
        self.folder = shutil.copytree(HERE / "dbt_payments", folder)
        self.first_day = datetime.now(UTC).date() - timedelta(days=5)
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        address = self.engine.url
        self.env = {
            "PATH": f"{dbt_bin}{os.pathsep}{os.environ['PATH']}",
            "DO_NOT_TRACK": "1",
            "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
            "DBT_USE_COLORS": "false",
            "FIRST_DAY": self.first_day.isoformat(),
            "WAREHOUSE_URL": url,
            "WAREHOUSE_HOST": address.host,
            "WAREHOUSE_PORT": str(address.port or 5432),
            "WAREHOUSE_USER": address.username,
            "WAREHOUSE_PASSWORD": address.password or "",
            "WAREHOUSE_DATABASE": address.database,
        }

    def dataset(self, table):
        """The OpenLineage name of `schema.table`."""
        return f"{self.engine.url.database}.{table}"

    def apply(self, script):
        """Runs one of the files in sql/."""
        statements = (HERE / "sql" / f"{script}.sql").read_text().split(";\n")
        with self.engine.begin() as connection:
            for statement in filter(str.strip, statements):
                connection.execute(sa.text(statement), {"first_day": self.first_day})

    def drop_source_tests(self):
        sources = self.folder / "models/sources.yml"
        sources.write_text(re.sub(r", data_tests: \[.*\]", "", sources.read_text()))
        assert "tests" not in sources.read_text()

    def dbt(self, server, *arguments, fails=False):
        """Runs dbt-ol, told nothing but the server's URL, and waits for the server's verdicts."""
        self.run(["dbt-ol", *arguments], {"OPENLINEAGE_URL": server.url}, fails)
        server.wait_until_idle()

    def run(self, command, env=None, fails=False):
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("OPENLINEAGE", "DBT"))
        }
        ended = subprocess.run(
            command,
            cwd=self.folder,
            env={**inherited, **self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert ended.returncode == (1 if fails else 0), ended.stdout
