"""Parquet files cut and joined as streams, since their bytes cannot be."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq


class _Sink(io.RawIOBase):
    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(data)


def parquet_bytes(
    schema: pa.Schema, batches: Iterable[pa.RecordBatch], **options: Any
) -> Iterator[bytes]:
    sink = _Sink()
    with pq.ParquetWriter(sink, schema, **options) as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield from sink.chunks
            sink.chunks.clear()
    yield from sink.chunks


def quick_parquet_bytes(batches: Iterator[pa.RecordBatch]) -> Iterator[bytes]:
    """For a file that is read whole, and once. The first batch gives the schema."""
    first = next(batches)
    yield from parquet_bytes(
        first.schema,
        filter(len, chain([first], batches)),
        compression="lz4",
        use_dictionary=False,
        write_statistics=False,
        store_decimal_as_integer=True,
    )
    # Or the load that follows would have to fit in beside what Arrow keeps for later.
    pa.default_memory_pool().release_unused()


def cut_parquet(file: IO[bytes], most: int) -> Iterator[Iterable[bytes]]:
    """Shards whose rows take at most `most` bytes before they are compressed."""
    whole = pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
    number = size = 0

    def pieces(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        if batch.nbytes <= most or len(batch) == 1:
            yield batch
        else:
            yield from pieces(batch.slice(0, len(batch) // 2))
            yield from pieces(batch.slice(len(batch) // 2))

    def shard_of(batch: pa.RecordBatch) -> int:
        nonlocal number, size
        if size and size + batch.nbytes > most:
            number, size = number + 1, 0
        size += batch.nbytes
        return number

    batches = (piece for batch in whole.iter_batches() for piece in pieces(batch))
    yield from (parquet_bytes(whole.schema_arrow, shard) for _, shard in groupby(batches, shard_of))
    if not whole.metadata.num_rows:
        yield parquet_bytes(whole.schema_arrow, ())
