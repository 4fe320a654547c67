"""The commands and routes, as the code declares them."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import typer

from lineage_sentinel.cli.main import app
from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.server.service import Service
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.web.server import create_app


class Parameter(NamedTuple):
    place: str  # path, query or body
    name: str
    required: bool
    schema: dict


@cache
def program():
    return typer.main.get_command(app)


def commands(group=None, prefix=""):
    """By their words, as in "incidents list"."""
    found = {}
    for name, command in (group or program()).commands.items():
        if hasattr(command, "commands"):
            found |= commands(command, f"{prefix}{name} ")
        else:
            found[prefix + name] = command
    return found


def is_argument(parameter):
    return not parameter.opts[0].startswith("-")


def choices(parameter):
    return [one.value for one in parameter.shell_complete(typer.Context(program()), "")]


@cache
def routes():
    """The parameters of each, by its method and path."""
    with throwaway_store() as database:
        spec = create_app(Service(Project(Path(), Rules.from_document({})), database)).openapi()

    def plain(schema):
        """Without references, and without the null of whatever is optional."""
        if "$ref" in schema:
            return spec["components"]["schemas"][schema["$ref"].rpartition("/")[2]] | schema
        kinds = [one for one in schema.get("anyOf", ()) if one.get("type") != "null"]
        return plain(kinds[0]) | schema if kinds else schema

    def parameters(operation):
        for one in operation.get("parameters", ()):
            yield Parameter(one["in"], one["name"], one["required"], plain(one["schema"]))
        if "requestBody" in operation:
            body = plain(operation["requestBody"]["content"]["application/json"]["schema"])
            for name, schema in body["properties"].items():
                yield Parameter("body", name, name in body.get("required", ()), plain(schema))

    return {
        f"{method.upper()} {path}": list(parameters(operation))
        for path, operations in spec["paths"].items()
        for method, operation in operations.items()
    }
