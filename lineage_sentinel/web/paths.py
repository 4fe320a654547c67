"""The routes that the intake process has to tell from the rest."""

EVENT_PATH, BATCH_PATH = "/api/v1/lineage", "/api/v1/lineage/batch"
WEBHOOK_PATH = "/api/v1/pagerduty"
SLACK_PATH = "/api/v1/slack"
SIGNED_PATHS = (WEBHOOK_PATH, SLACK_PATH)  # each checks a signature in place of a token
