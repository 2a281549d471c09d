"""Resolves the names and types in a query's tree, and writes it as DuckDB SQL."""
