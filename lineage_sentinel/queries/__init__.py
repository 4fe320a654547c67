"""Answers to questions about the store, as the JSON that the command line and the API give."""
