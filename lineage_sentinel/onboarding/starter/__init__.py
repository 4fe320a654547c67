"""`init`: a first project, and the settings that send events to it."""
