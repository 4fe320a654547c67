"""`import dbt`: project files from what a dbt project already declares."""
