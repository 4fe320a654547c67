"""The only code that changes a breach or an incident.

A change to which breaches an incident has goes through `Breaches`, and one to how its root is
broken goes through `Lifecycle`. Both mark the incident for `update_status`, so no caller has to.
"""
