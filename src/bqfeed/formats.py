"""The format that an export's extension names."""

from bqfeed.errors import Error
from bqfeed.ports import FileFormat

_BY_EXTENSION = {
    "csv": "csv",
    "tsv": "csv",
    "txt": "csv",
    "jsonl": "jsonl",
    "ndjson": "jsonl",
    "json": "jsonl",
    "parquet": "parquet",
    "xlsx": "xlsx",
}


def format_of(path: str, delimiter: str) -> FileFormat:
    gzip = path.lower().endswith(".gz")
    extension = path.lower().removesuffix(".gz").rpartition(".")[2]
    name = _BY_EXTENSION.get(extension)
    if name is None or (gzip and name in ("parquet", "xlsx")):
        hint = "End it in .csv, .tsv or .jsonl, each with or without .gz, or in .parquet or .xlsx."
        raise Error(f'"{path}" does not name a format.', hint=hint)
    return FileFormat(name, delimiter or ("\t" if extension == "tsv" else ","), gzip=gzip)
