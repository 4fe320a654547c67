"""Carries out a backfill plan. Each of its tasks is run by a command, dbt or Airflow."""
