"""`import dbt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from lineage_sentinel.cli.options import HERE, Db, Json, ProjectFolder

app = Typer(help="Write project files from what another tool declares.", no_args_is_help=True)


@app.command()
def dbt(
    path: Annotated[
        Path, Argument(metavar="PATH", help="A dbt project's folder, or its manifest.json.")
    ],
    namespace: Annotated[
        str | None,
        Option("--namespace", help="Which of the project's warehouses is dbt's, if in doubt."),
    ] = None,
    project: ProjectFolder = HERE,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Take owners, exposures, freshness, keys, write modes and runners from dbt.

    It replaces only its own files, and your entries win over them.

    Example: lineage-sentinel import dbt ../analytics
    """
    from lineage_sentinel.cli.output import show
    from lineage_sentinel.cli.render.import_dbt import render_import
    from lineage_sentinel.onboarding.dbt.importer import import_dbt

    show(import_dbt(path, project, namespace), render_import, as_json=as_json)
