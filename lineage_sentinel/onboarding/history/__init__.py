"""`init --from-history`: contracts that fit what the store has seen."""
