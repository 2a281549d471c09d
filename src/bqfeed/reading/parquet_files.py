"""Parquet."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from bqfeed.columns.untyped import EMPTY, TEXT
from bqfeed.ports import FileFormat
from bqfeed.reading import limits
from bqfeed.reading.arrow_source import ArrowSource
from bqfeed.reading.contents import Contents
from bqfeed.reading.source import path_list
from bqfeed.schema import Field, leaves
from bqfeed.spec.models import Load

_BATCH_VALUES = 1 << 17


class ParquetSource(ArrowSource):
    format = "Parquet"

    def __init__(self, contents: Contents, options: Load, known: tuple[Field, ...]) -> None:
        super().__init__(contents, options, known)
        if self.schema == self.held_as and self.on_disk():
            self.layout = (str(self.schema), self.columns)

    @contextmanager
    def _file(self) -> Iterator[pq.ParquetFile]:
        with self.contents.seekable() as stream:
            yield pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit="us"
            )

    def read_schema(self) -> pa.Schema:
        with self._file() as file:
            instants = {column.path for column in file.schema if column.physical_type == "INT96"}
            return pa.schema(
                field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
                for field in file.schema_arrow
            )

    def batches(self) -> Iterator[pa.RecordBatch]:
        with self._file() as file:
            for number in range(file.num_row_groups):
                group = file.metadata.row_group(number)
                rows = limits.CHUNK_CHARACTERS * group.num_rows // max(group.total_byte_size, 1)
                # A dictionary can make the rows far larger than their bytes in the file.
                values = sum(group.column(i).num_values for i in range(group.num_columns))
                rows = min(rows, _BATCH_VALUES * group.num_rows // max(values, 1))
                yield from file.iter_batches(max(rows, 16), [number], use_threads=False)

    def on_disk(self) -> Path | None:
        return self.contents.on_disk(as_text=False)

    def quick(self, paths: Sequence[Path], strict: Collection[int]) -> str:
        scan = f"read_parquet({path_list(paths)}, hive_partitioning = false)"
        return f"SELECT {self.columns}, file_index FROM {scan} AS stored({self.aliases})"

    def direct(self) -> tuple[FileFormat, tuple[Field, ...]] | None:
        # BigQuery takes a time with no zone for UTC, and has no type for the others.
        unsure = {TEXT, EMPTY, "DATETIME", "JSON"} & {leaf.type for leaf in leaves(self.fields)}
        if unsure or self.contents.archive or not self.is_held_as_written():
            return None
        return FileFormat("parquet"), self.fields
