"""Statements that act: scripts, DDL and DML."""
