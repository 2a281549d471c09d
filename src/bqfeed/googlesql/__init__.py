"""GoogleSQL on DuckDB: it gives BigQuery's answer, or refuses by name.

syntax/      text to trees
queries/     trees to DuckDB SQL, with GoogleSQL's rules for names and types
functions/   the allow-list, by subject
runtime/     the functions that run in Python
statements/  scripts, DDL and DML
"""

from bqfeed.googlesql.problems import explain
from bqfeed.googlesql.translator import Translator

__all__ = ["Translator", "explain"]
