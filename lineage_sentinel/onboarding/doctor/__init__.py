"""Tries each connection, and finds where the project and the events silently disagree."""
