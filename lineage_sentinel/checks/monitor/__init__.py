"""`monitor`: the numbers that it follows in a table, each judged by its own band."""
