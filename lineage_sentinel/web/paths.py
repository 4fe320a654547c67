"""The routes that the intake process has to tell from the rest."""

EVENT_PATH, BATCH_PATH = "/api/v1/lineage", "/api/v1/lineage/batch"
WEBHOOK_PATH = "/api/v1/pagerduty"
