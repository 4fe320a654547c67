"""`import dagster`: the asset graph, which Dagster's events leave out."""
