"""`import odcs`: Open Data Contract Standard 3.x files as owners, checks and deadlines."""
