"""The JSON Schema of the project's files, with their values as people write them."""

import re
from pathlib import Path

from pydantic.json_schema import GenerateJsonSchema

import lineage_sentinel
from lineage_sentinel.config import checks, connections, contracts, scenarios, values
from lineage_sentinel.config.jobs import WindowRule
from lineage_sentinel.config.matching import Entry
from lineage_sentinel.config.project import CatalogueSettings
from lineage_sentinel.config.receivers import AnyReceiver
from tests.config.published import forms
from tests.config.published.forms import TEXT, any_of, choice, spelled
from tests.config.published.keys import AnyFile, default, description

SCHEMA = Path(lineage_sentinel.__file__).parent / "schemas/project.json"
ONE_OR_A_LIST = (
    values.one_or_many,
    contracts._listed,
    contracts._names_listed,
    scenarios._listed,
    scenarios._listed_or_none,
)
# pydantic adds titles and bounds, differently in each version. Bounds say nothing of `90 min`.
KEYWORDS = {
    "$ref",
    "anyOf",
    "type",
    "enum",
    "const",
    "pattern",
    "patternErrorMessage",
    "items",
    "properties",
    "additionalProperties",
    "propertyNames",
    "required",
}
SHORT_FORMS = {
    checks.OnColumns: [TEXT, forms.LIST],
    contracts.OtherDataset: [TEXT],
    checks.Volume | checks.Schema: [forms.TRUE],
    connections.BrokerSettings | connections.WarehouseSettings | CatalogueSettings: [
        {"type": "string"}
    ],
}


def build_schema() -> dict:
    """One schema serves every file. A key in the wrong folder is left to `validate`."""
    schema = AnyFile.model_json_schema(
        schema_generator=AsWritten, ref_template="#/definitions/{model}"
    )
    empty = {"type": "null"}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "Lineage Sentinel project file",
        "type": ["object", "null"],
        "properties": {key: _or(empty, form) for key, form in schema["properties"].items()},
        "additionalProperties": False,
        "definitions": {name: _without("title", form) for name, form in schema["$defs"].items()},
    }


def _without(word: str, form: dict) -> dict:
    return {name: value for name, value in form.items() if name != word}


def _or(form: dict, key: dict) -> dict:
    return any_of(_without("description", key), form) | {"description": key["description"]}


class AsWritten(GenerateJsonSchema):
    """Each method gives the JSON Schema for one kind of pydantic's own schema."""

    def str_schema(self, schema):
        return dict(TEXT)

    def bool_schema(self, schema):
        return dict(forms.BOOLEAN)

    def int_schema(self, schema):
        return forms.number("integer")

    def float_schema(self, schema):
        return forms.number("number")

    def date_schema(self, schema):
        return spelled(forms.DATE, "a date such as 2026-12-25")

    def timedelta_schema(self, schema):
        return spelled(f"{forms.DURATION}|{forms.any_case('forever')}", "a duration, or forever")

    def literal_schema(self, schema):
        return choice(*schema["expected"])

    def enum_schema(self, schema):
        return choice(*(member.value for member in schema["members"]))

    def nullable_schema(self, schema):
        return self.generate_inner(schema["schema"])  # a key with no value is a mistake

    def default_schema(self, schema):
        return self.generate_inner(schema["schema"])

    def tuple_schema(self, schema):
        return {"type": "array", "items": self.generate_inner(schema["items_schema"][0])}

    def frozenset_schema(self, schema):
        return {"type": "array", "items": self.generate_inner(schema["items_schema"])}

    def dict_schema(self, schema):
        values = self.generate_inner(schema["values_schema"])
        table = {"type": "object", "additionalProperties": values}
        keys = self.resolve_ref_schema(self.generate_inner(schema["keys_schema"]))
        return table | {"propertyNames": keys} if "anyOf" in keys else table

    def function_before_schema(self, schema):
        read = schema["function"]["function"]
        if read in forms.ONLY:
            return dict(forms.ONLY[read])
        full = self.generate_inner(schema["schema"])
        others = list(forms.ALSO.get(read, ()))
        if read in ONE_OR_A_LIST:
            others.append(full["items"])
        return any_of(full, *others) if others else full

    def model_schema(self, schema):
        model = schema["cls"]
        if model is WindowRule:
            return choice(*forms.PERIODS)
        keys = self.generate_inner(schema["schema"])["properties"]
        required = [key for key in keys if model.model_fields[key].is_required()]
        full = {
            "type": "object",
            "properties": {key: self._key(model, key, form) for key, form in keys.items()},
            "required": ["type", *required] if issubclass(model, AnyReceiver) else required,
            "additionalProperties": False,
        }
        short = next((forms for kind, forms in SHORT_FORMS.items() if issubclass(model, kind)), [])
        return any_of(full, *short) if short else full

    def generate_inner(self, schema):
        form = super().generate_inner(schema)
        if form.get("writeOnly") and form.get("type") != "object":
            return dict(TEXT)
        return {word: value for word, value in form.items() if word in KEYWORDS}

    def field_title_should_be_set(self, schema):
        return False

    def _key(self, model, key, form):
        text = re.sub(r"\[([^\]]+)\]\(\S+?\)", r"\1", description(model, key))
        if key != "type" and (usual := default(model, key)):
            text += f" Default: `{usual}`."
        # Draft 7 ignores whatever stands beside a reference.
        described = (any_of(form) if "$ref" in form else form) | {"description": text}
        is_removable = issubclass(model, Entry) and model.model_fields[key].default is None
        return _or(forms.FALSE, described) if is_removable and key != "namespace" else described
