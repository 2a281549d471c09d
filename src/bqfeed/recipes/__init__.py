"""Recipes: a list of transforms, compiled to one GoogleSQL statement.

transforms/     each transform's options and its SQL, and the one list of them
frame.py        the statement so far, and the columns that it has
expressions.py  what a user's expression mentions
outline.py      follows a recipe's columns while feeds.yaml is read
"""
