"""How urgent a breach is, who hears of it, and what they read."""
