"""The running service, and the two ways to run the engine without one."""
