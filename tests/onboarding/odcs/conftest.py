import pytest
import yaml

NAMESPACE = "postgres://db:5432"
SERVER = {"server": "main", "type": "postgres", "host": "db", "database": "shop", "schema": "sales"}
ORDERS = "shop.sales.orders"


def contract(*tables, servers=(SERVER,), **more):
    top = {"apiVersion": "v3.1.0", "kind": "DataContract", "id": "sales", "version": "1.0.0"}
    return top | {"status": "active", "servers": list(servers), "schema": list(tables)} | more


def table(name="orders", *columns, **more):
    return {"name": name, "properties": list(columns), **more}


def column(name, *quality, **more):
    return {"name": name, "quality": list(quality), **more}


def options(name, logical, **given):
    return column(name, logicalType=logical, logicalTypeOptions=given)


def reasons(result):
    return [f"{skipped['what']}: {skipped['reason']}" for skipped in result["skipped"]]


def entries(folder, label="sales"):
    file = folder / f"expectations/odcs_{label}.imported.yml"
    return yaml.safe_load(file.read_text("utf-8"))["datasets"]


@pytest.fixture
def imported(cli, write):
    """Imports one contract, which must leave a valid project. Returns what the command said."""

    def run(document, *arguments):
        ran = cli("import", "odcs", write("sales.odcs.yaml", document), *arguments, "--json")
        assert ran.status == 0, ran
        assert cli("validate").status == 0
        return ran.json

    return run
