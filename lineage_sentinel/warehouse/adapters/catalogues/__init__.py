"""How each kind of warehouse tells of its tables without a scan."""
