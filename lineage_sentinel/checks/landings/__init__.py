"""Learned landing times: the deadlines of a monitored dataset that states none."""
