"""Putting things right: retry, skip, redo, undo and erase."""
