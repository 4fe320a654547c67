"""The `backfill` commands."""
