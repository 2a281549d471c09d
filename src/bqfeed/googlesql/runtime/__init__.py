"""Functions of one row, in Python, for what DuckDB's SQL cannot say exactly.

They take and give plain Python values, with JSON as text, and fail by raising ValueError.
"""
