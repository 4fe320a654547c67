"""Events from other projects: Spark, Hive, Databricks, Debezium, old dbt and Airflow."""

from lineage_sentinel.config.project import Project
from lineage_sentinel.config.rules import Rules
from lineage_sentinel.intake.files import read_events
from lineage_sentinel.queries.lineage import lineage
from lineage_sentinel.server.replay import replay
from lineage_sentinel.store.database import throwaway_store
from lineage_sentinel.store.view import View
from tests.support.world import project


def test_every_public_file_replays_with_nothing_set_aside(shared, tmp_path):
    rules, rejected = Rules.from_document(project(reads=["*"])), {}
    for path in (shared / "events" / "public").glob("*.jsonl"):
        with throwaway_store() as store:
            result = replay(store, rules, read_events(path))
            assert result.accepted, path.name
            told = [one for one in result.notifications if one.kind != "digest"]
            assert all(one.incident for one in told), path.name
            view = View.load(Project(tmp_path, rules), store)
            for dataset in view.snapshot.graph.datasets:
                assert dataset.to_json() not in lineage(view, dataset)["upstream"]
        if result.rejections:
            rejected[path.stem] = len(result.rejections)

    assert rejected == {"correlator-mixed": 2, "openlineage-fluentd": 1}
