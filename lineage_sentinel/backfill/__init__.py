"""What a fault tainted, and the backfill that puts it right."""
