"""Sends findings and backfill runs to a catalogue, as OpenLineage events."""
