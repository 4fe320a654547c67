"""Carries out a backfill plan, step by step."""
