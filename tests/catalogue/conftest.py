import json
import os
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from lineage_sentinel.config.project import CatalogueSettings
from lineage_sentinel.notify.catalogue.sender import CatalogueSender
from lineage_sentinel.store.catalogue_outbox import CatalogueOutbox
from tests.support.standins import StandIn
from tests.support.world import project


class Catalogue(StandIn):
    """Takes events as Marquez does."""

    path = "/api/v1/lineage"

    def _judge(self, request, size):
        return 201, "", {}

    @property
    def events(self):
        return [request.body for request in self.requests if request.status == 201]

    def ends(self, prefix):
        ended = (event for event in self.events if event["eventType"] != "START")
        return [event for event in ended if event["job"]["name"].startswith(prefix)]

    def shown(self, table):
        """Each assertion in the latest event that has any for this table, and whether it passed."""
        found = [assertions(e) for e in self.ends("checks.") if e["inputs"][0]["name"] == table]
        return {(a["assertion"], a.get("column")): a["success"] for a in found[-1]}

    def sender(self, database, **options):
        settings = CatalogueSettings(url=self.url)
        return CatalogueSender(CatalogueOutbox(database), settings, **options)

    def take_all(self, database):
        sender = self.sender(database)
        while sender.send_next() == 0:
            pass
        return self


def assertions(event):
    return event["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"]


@pytest.fixture
def catalogue():
    with Catalogue() as stand_in:
        yield stand_in


@pytest.fixture
def platform(world):
    """Makes a served world that has a catalogue, in which a T0 consumer reads `orders`."""

    def make(entry=(), *, live=True, url=None, **rules):
        entries = [{"name": "orders", **dict(entry)}]
        made = world(project(*entries, reads=["orders"], **rules), live=live, url=url)
        made.driver.catalogue = made.outbox = CatalogueOutbox(made.database)
        return made

    return make


@pytest.fixture
def validate():
    """Checks an event and each of its facets against the specification's JSON schemas."""
    if not (spec := os.environ.get("TEST_OPENLINEAGE_SPEC")):
        pytest.skip("TEST_OPENLINEAGE_SPEC does not name the spec/ folder of OpenLineage's source")
    files = [Path(spec, "OpenLineage.json"), *Path(spec, "facets").glob("*.json")]
    schemas = {file.name: json.loads(file.read_text("utf-8")) for file in files}
    registry = Registry().with_resources(
        (schema["$id"], Resource.from_contents(schema)) for schema in schemas.values()
    )
    formats = FormatChecker(["uuid"])
    formats.checks("date-time", ValueError)(lambda text: datetime.fromisoformat(text).tzinfo)
    formats.checks("uri")(lambda text: urlsplit(text).scheme and " " not in text)

    def check(value, url):
        file, _, definition = url.rpartition("/spec/")[2].partition("#")
        schema = {"$ref": f"{schemas[file.rpartition('/')[2]]['$id']}#{definition}"}
        Draft202012Validator(schema, registry=registry, format_checker=formats).validate(value)

    def check_event(event):
        """Returns the names of its facets."""
        check(event, event["schemaURL"])
        holders = [event["run"], event["job"], *event["inputs"], *event["outputs"]]
        groups = (h.get(key, {}) for h in holders for key in ("facets", "inputFacets"))
        facets = [item for group in groups for item in group.items()]
        for _, facet in facets:
            check(facet, facet["_schemaURL"])
        return {name for name, _ in facets}

    return check_event
