"""Alert tests: made-up faults, run through the engine on a copy of the real lineage."""
