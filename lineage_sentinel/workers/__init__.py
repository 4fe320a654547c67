"""Who measures, and where: child processes of the server, or workers behind a broker."""
