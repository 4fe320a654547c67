"""Setting a project up, and finding what is set up wrong."""
