"""Each metric moves when it should, and the reference and the alert rules name what is exported."""

import re
import shutil
import socket
import subprocess
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from lineage_sentinel.engine.engine import Engine
from lineage_sentinel.model.events import Event
from tests.operating.site import broke, contracts, serving, write, wrote
from tests.support.waiting import wait_until
from tests.support.world import NAMESPACE

ROOT = Path(__file__).parents[2]
RULES = yaml.safe_load((ROOT / "monitoring/alerts.yml").read_text("utf-8"))["groups"][0]["rules"]
RULE_TESTS = sorted(ROOT.glob("monitoring/*.test.yml"))
REFERENCE = (ROOT / "docs/reference/metrics.md").read_text("utf-8")


def deliveries(site, result):
    return site.metric(f'sentinel_deliveries_total{{receiver="pager",result="{result}"}}')


def test_events_are_counted_by_what_became_of_them(site):
    one = wrote("payments", site.now)
    site.send(one, one, wrote("orders", site.now), {"not": "an event"})
    assert site.metric('sentinel_events_total{result="accepted"}') == 2
    assert site.metric('sentinel_events_total{result="duplicate"}') == 1
    assert site.metric("sentinel_rejections_total") == 1
    site.send(one, **{"Content-Encoding": "br"})
    assert site.metric('sentinel_intake_refusals_total{status="415"}') == 1


def test_events_that_lack_the_right_token_are_counted(site):
    site.write("sentinel.yml", {"tokens": {"viewer": {"token": "r" * 16, "may": "read"}}})
    site.reload()
    site.send(wrote("payments", site.now))
    assert site.http.get("/metrics").status_code == 401
    site.http.headers["Authorization"] = f"Bearer {'r' * 16}"
    site.send(wrote("payments", site.now))
    for status in (401, 403):
        assert site.metric(f'sentinel_intake_refusals_total{{status="{status}"}}') == 1


def test_lag_grows_while_the_engine_is_held_up(site):
    site.settle()
    with site.stalled():
        site.send(wrote("payments", site.now), wrote("orders", site.now))
        site.now += timedelta(seconds=7)
        assert (site.metric("sentinel_lag_entries"), site.metric("sentinel_lag_seconds")) == (2, 7)
    site.settle()
    assert (site.metric("sentinel_lag_entries"), site.metric("sentinel_lag_seconds")) == (0, 0)


def test_a_page_is_counted_from_its_verdict_to_its_delivery(site, pagerduty):
    fired = 'alerts_fired_total{kind="page",severity="P1"}'
    waiting = [f"sentinel_{one}" for one in ("outbox_age_seconds", "page_age_seconds")]
    assert (site.metric(fired), deliveries(site, "retried"), deliveries(site, "sent")) == (0, 0, 0)
    pagerduty.fail(503, retry_after=60)
    site.send(*broke("payments", site.now))
    wait_until(lambda: deliveries(site, "retried") == site.metric("sentinel_outbox_pending") == 1)
    site.wait(seconds=30)
    assert [site.metric(one) for one in (fired, *waiting)] == [1, 30, 30]
    assert site.metric('alerts_evaluated_total{check="test",status="critical"}') == 1
    site.wait(seconds=30)
    wait_until(lambda: site.metric("sentinel_outbox_pending") == 0)
    assert [deliveries(site, "sent"), *map(site.metric, waiting)] == [1, 0, 0]

    pagerduty.fail(400)
    site.send(*broke("orders", site.now))
    wait_until(lambda: deliveries(site, "refused") == 1)


def test_a_measurement_is_owed_until_it_fails(folder):
    write(folder, "sentinel.yml", {"warehouses": {NAMESPACE: "sqlite:///missing.db"}})
    write(folder, "expectations/all.yml", contracts({"name": "payments", "duplicates": "id"}))
    with serving(folder) as site:
        site.send(wrote("payments", site.now))
        wait_until(lambda: site.metric("sentinel_measurements_owed") == 1)
        wait_until(lambda: site.metric('alert_evaluation_failures_total{cause="check"}') == 1)
        assert site.metric('alerts_evaluated_total{check="duplicates",status="error"}') == 1
        assert site.metric("sentinel_measurements_owed") == 0


def test_an_entry_that_is_set_aside_is_a_failure(site, monkeypatch):
    apply = Engine.apply
    monkeypatch.setattr(
        Engine, "apply", lambda *given: 1 / 0 if type(given[1].payload) is Event else apply(*given)
    )
    site.send(wrote("payments", site.now))
    wait_until(lambda: site.metric('alert_evaluation_failures_total{cause="engine"}') == 1)


@pytest.fixture
def busy(folder):
    """A server on which every metric has a series."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        write(folder, "sentinel.yml", {"broker": f"amqp://127.0.0.1:{deaf.getsockname()[1]}"})
        with serving(folder) as site:
            site.send(*broke("payments", site.now))
            wait_until(lambda: "alerts_evaluated_total{" in site.http.get("/metrics").text)
            assert site.metric('sentinel_broker_connected{broker="amqp"}') == 0
            yield site


def test_the_reference_lists_exactly_what_is_exported(busy):
    rows = re.findall(r"^\| `(\w+)` \| (counter|gauge) \|([^|]*)\|", REFERENCE, re.MULTILINE)
    listed = {name: (kind, set(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows}
    assert listed == {k: v for k, v in busy.exported().items() if not k.startswith("process_")}


def test_every_metric_and_label_that_a_rule_names_is_exported(busy):
    exported = busy.exported() | {"up": ("gauge", set())}
    text = busy.http.get("/metrics").text
    for rule in RULES:
        # Every metric is given a selector, so what is left over is PromQL's own.
        selector = r"(\w+)\{(.*?)\}"
        words = set(re.findall(r"\b[a-z_]+\b", re.sub(selector, "", rule["expr"])))
        assert not {word for word in words if "_" in word or word == "up"}, rule["alert"]
        for name, matchers in re.findall(selector, rule["expr"]):
            assert name in exported, rule["alert"]
            for label, values in re.findall(r'(?!job)\b(\w+)=~?"(.*?)"', matchers):
                for value in values.split("|"):
                    assert re.search(rf'^{name}{{.*{label}="{value}"', text, re.MULTILINE)


def test_every_rule_is_documented_and_tested():
    alerts = {rule["alert"] for rule in RULES}
    assert set(re.findall(r"^\| `(Sentinel\w+)`", REFERENCE, re.MULTILINE)) == alerts
    expected = "".join(path.read_text() for path in RULE_TESTS)
    assert set(re.findall(r'alertname="(\w+)"', expected)) == alerts


def promtool(*arguments, given=None):
    if not shutil.which("promtool"):
        pytest.skip("promtool, which comes with Prometheus, is not installed")
    command, folder = ["promtool", *arguments], ROOT / "monitoring"
    ran = subprocess.run(command, cwd=folder, input=given, capture_output=True, timeout=120)
    assert ran.returncode == 0, (ran.stdout + ran.stderr).decode()


def test_promtool_passes_the_rules_and_their_tests():
    promtool("check", "rules", "--lint-fatal", "alerts.yml")
    promtool("test", "rules", *RULE_TESTS)


def test_promtool_passes_what_is_exported(busy):
    promtool("check", "metrics", given=busy.http.get("/metrics").content)
