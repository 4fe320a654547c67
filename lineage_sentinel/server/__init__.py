"""The running service, and the engine without one: for a replay, or for a single command."""
