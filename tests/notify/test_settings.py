import pytest

from lineage_sentinel.config.loader import ProjectError, load_project

MAIL = "type: email, host: mail.example.com, sender: a@example.com"


def load(folder, *receivers, environ=None, **options):
    (folder / "routing").mkdir(exist_ok=True)
    (folder / "routing" / "r.yml").write_text("\n  ".join(["receivers:", *receivers]))
    return load_project(folder, environ or {}, **options)


@pytest.mark.parametrize(
    ("receivers", "cause"),
    [
        (["a: {type: slack}"], "url, or else a bot's token and channel"),
        (["a: {type: slack, token: t}"], "url, or else a bot's token and channel"),
        (["a: {type: slack, token: 'töken', channel: c}"], "one line of ASCII"),
        (["a: {type: slack, url: 'https://s.example', users: U001}"], "need a signing_secret"),
        (["a: {type: slack, url: 'https://s.example', users: ['@ops']}"], "not a member ID"),
        (["a: {type: slack, url: 'https://s.example', users: []}"], "names nobody"),
        (["a: {type: teams, url: 'https://a.webhook.office.com/b'}"], "retired"),
        (["a: {type: incident_io, url: 'https://io.example/a'}"], "source's token"),
        (["a: {type: alertmanager, url: []}"], "at least one address"),
        (["a: {type: alertmanager, url: 'http://am', labels: {team: a}}"], "cannot be given"),
        (["a: {type: alertmanager, url: 'http://am', labels: {a-b: c}}"], "not a label's name"),
        ([f"a: {{{MAIL}, to: []}}"], "at least one address"),
        ([f"a: {{{MAIL}, to: 'b@example.com, c@example.com'}}"], "has a comma"),
        ([f"a: {{{MAIL}, to: 'B <b@example.com>'}}"], "not one plain address"),
        ([f"a: {{{MAIL}, to: b@example.com, user: u}}"], "both user and password"),
        ([f"a: {{{MAIL}, to: b@example.com, user: u, password: p, security: none}}"], "clear"),
        (["chat: {type: console}", "a: {type: console, fallback: chta}"], "r.yml:3.*mean 'chat'"),
        (["a: {type: console, fallback: a}"], "a -> a"),
        (
            [f"{name}: {{type: console, fallback: {then}}}" for name, then in ("ab", "bc", "cb")],
            "b -> c -> b",
        ),
    ],
)
def test_a_mistake_is_named(tmp_path, receivers, cause):
    with pytest.raises(ProjectError, match=cause):
        load(tmp_path, *receivers)


def test_the_engine_knows_who_hears_acknowledgements_even_without_the_secrets(tmp_path):
    receivers = [
        "a: {type: pagerduty, routing_key: '${KEY}', webhook_secret: '${KEY}', fallback: b}",
        "b: {type: pagerduty, routing_key: '${KEY}'}",
    ]
    rules = load(tmp_path, *receivers, environ={"KEY": "very-secret"}).rules
    assert [kind.hears_acks for kind in rules.receivers.values()] == [True, False]
    assert "very-secret" not in str(rules.document)
    assert load(tmp_path, *receivers, uses=()).rules.document == rules.document
