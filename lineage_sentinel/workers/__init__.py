"""Runs measurements: in child processes of the server, or on workers behind a broker."""
