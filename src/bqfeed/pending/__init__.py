"""What is pending, and why. Nothing here does any work.

work.py, judge.py   a piece of work, and the one rule that gives it a verdict
files.py, parts.py  a step's plan: its work, each with the verdict
planner.py          takes the feeds in order, and their causes through their steps
"""
