"""What a release has promised stays as it is."""

import pytest

from tests.release import offered, surface
from tests.release.answers import answers

NO_JSON = {"POST /api/v1/lineage", "POST /api/v1/slack", "GET /metrics"}
HELD_ELSEWHERE = {"demo"}  # it starts a server and Great Expectations, so tests/demo holds it


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return surface.surface(answers(tmp_path_factory.mktemp("surface")))


def test_all_that_was_promised_is_there_and_all_that_is_there_is_promised(found):
    """One test, so that parallel runs live through the scenario only once."""
    promised = {part: surface.snapshot(part) for part in surface.PARTS}
    broken = [line for part in found for line in surface.broken(promised[part], found[part])]
    assert not broken, "This would break users' scripts:\n" + "\n".join(broken)

    unasked = {*offered.commands(), *offered.routes()} - found["documents"].keys()
    assert unasked == NO_JSON | HELD_ELSEWHERE, "ask each new one in tests/release/answers.py"
    assert not surface.unfilled(found["documents"])

    added = [line for part in found for line in surface.added(promised[part], found[part])]
    assert not added, f"To promise these for ever, run `{surface.UPDATE}`:\n" + "\n".join(added)


PROMISED = {"gate": {"--wait": "optional value", "why": surface.UNSEEN}}


@pytest.mark.parametrize(
    ("now", "complaint"),
    [
        ({}, "gate is gone"),
        ({"gate": {"why": "string"}}, "--wait was promised as optional value, and is now gone"),
        ({"gate": {"--wait": "optional flag", "why": "string"}}, "is now optional flag"),
        ({"gate": {"--wait": "optional value"}}, "why was promised"),
        ({"gate": PROMISED["gate"] | {"--as": "required value"}}, "cannot be required"),
    ],
)
def test_a_removal_or_a_change_is_named_and_no_update_takes_it_in(now, complaint):
    [problem] = surface.broken(PROMISED, now)
    assert complaint in problem
    updated = surface.extended(PROMISED, now)["gate"]
    assert (updated["--wait"], "why" in updated) == ("optional value", True)


def test_an_addition_breaks_nothing_and_asks_for_an_update():
    now = {"gate": PROMISED["gate"] | {"--as": "optional value", "why": "string"}, "new": {}}
    assert not surface.broken(PROMISED, now)
    assert surface.added(PROMISED, now) == ["new", "gate: why", "gate: --as"]
    assert surface.extended(PROMISED, now) == now


def test_a_shape_has_the_keys_and_types_and_none_of_the_values():
    documents = [{"runs": [{"rows": 1, "why": None}], "tags": []}, {"runs": [{"rows": 0.5}]}]
    assert surface.shape(documents) == {
        "runs": "list",
        "runs[]": "object",
        "runs[].rows": "number",
        "runs[].why": surface.UNSEEN,
        "tags": "list",
        "tags[]": surface.UNSEEN,
    }
