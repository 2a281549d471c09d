"""Type inference: the names and types of a table's columns, from files and queries alike."""
