"""Tables and datasets through BigQuery's API, which costs no job."""

import datetime as dt
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from google.api_core.exceptions import NotFound
from google.cloud import bigquery
from msgspec.structs import replace

from bqfeed.errors import Conflict, Error
from bqfeed.gcp.clients import Google
from bqfeed.gcp.failures import reporting
from bqfeed.gcp.retyping import SPARE
from bqfeed.ports import FileFormat
from bqfeed.schema import Field, Partitioning, Table, TableName

SOURCE_FORMATS = {
    "csv": "CSV",
    "jsonl": "NEWLINE_DELIMITED_JSON",
    "parquet": "PARQUET",
    "avro": "AVRO",
}


def api_fields(
    fields: Sequence[Field], earlier: Sequence[dict[str, Any]] = ()
) -> list[dict[str, Any]]:
    """A field that is among the `earlier` ones keeps its description, default and policy tags."""
    by_name = {entry["name"].lower(): entry for entry in earlier}
    entries = []
    for field in fields:
        mode = "REPEATED" if field.repeated else "REQUIRED" if field.required else "NULLABLE"
        new = {"name": field.name, "type": "RECORD" if field.fields else field.type, "mode": mode}
        new |= {"description": field.description} if field.description else {}
        entry: dict[str, Any] = dict(by_name.get(field.name.lower(), new))
        if field.fields:
            entry["fields"] = api_fields(field.fields, entry.get("fields", ()))
        entries.append(entry)
    return entries


def fields_of(schema: Sequence[bigquery.SchemaField] | None) -> tuple[Field, ...]:
    return tuple(Field.from_api(field.to_api_repr()) for field in schema or ())


class Tables:
    def __init__(self, google: Google) -> None:
        self._google = google
        self._datasets: set[str] = set()

    def resource(self, name: TableName) -> bigquery.Table | None:
        with reporting(f"read the table {name}"), suppress(NotFound):
            found = self._google.bigquery.get_table(str(name), **self._google.patience)
            self._check_location(name, found.location)
            return found
        return None

    def _check_location(self, name: TableName, location: str | None) -> None:
        expected = self._google.environment.location
        if location and location.lower() != expected.lower():
            message = (
                f"The dataset {name.project}.{name.dataset} is in {location}, but the environment's"
                f" location is {expected}."
            )
            raise Error(
                message, hint=f"Set `location: {location}`, or use a dataset in {expected}."
            )

    def get(self, name: TableName) -> Table | None:
        return _table(name, found) if (found := self.resource(name)) else None

    def names(self, prefix: TableName, most: int) -> list[TableName] | None:
        """Of the tables that start so. None if the dataset has over `most` in all."""
        with reporting(f"list the dataset {prefix.dataset}"):
            client, dataset = self._google.bigquery, f"{prefix.project}.{prefix.dataset}"
            found = list(client.list_tables(dataset, max_results=most + 1, **self._google.patience))
        names = (each.table_id for each in found if each.table_id.startswith(prefix.table))
        return [replace(prefix, table=name) for name in names] if len(found) <= most else None

    def forget(self) -> None:
        self._datasets.clear()

    def has_dataset(self, name: TableName) -> bool:
        path = f"{name.project}.{name.dataset}"
        if path not in self._datasets:
            with reporting(f"read the dataset {path}"), suppress(NotFound):
                self._check_location(
                    name, self._google.bigquery.get_dataset(path, **self._google.patience).location
                )
                self._datasets.add(path)
        return path in self._datasets

    def ensure_dataset(self, name: TableName, *, expiry: dt.timedelta | None = None) -> None:
        if self.has_dataset(name):
            return
        wanted = bigquery.Dataset(f"{name.project}.{name.dataset}")
        wanted.location = self._google.environment.location
        if expiry:
            wanted.default_table_expiration_ms = expiry // dt.timedelta(milliseconds=1)
        try:
            with reporting(f"create the dataset {name.project}.{name.dataset}"):
                self._google.bigquery.create_dataset(wanted, **self._google.patience)
        except Error:
            if not self.has_dataset(name):  # else another worker made it meanwhile
                raise

    def create(self, table: Table, external: dict[str, Any] | None = None) -> Table:
        self.ensure_dataset(table.name)
        wanted = bigquery.Table(str(table.name), api_fields(table.fields))
        wanted.labels = table.labels
        if table.clustering:
            wanted.clustering_fields = list(table.clustering)
        if table.partitioning:
            wanted.time_partitioning = bigquery.TimePartitioning(
                table.partitioning.unit, table.partitioning.column
            )
        if external:
            wanted.external_data_configuration = bigquery.ExternalConfig.from_api_repr(external)
        try:
            with reporting(f"create the table {table.name}"):
                return _table(
                    table.name, self._google.bigquery.create_table(wanted, **self._google.patience)
                )
        except Error as error:
            if self.resource(table.name):
                raise Conflict(f"Another worker created {table.name} first.") from error
            raise

    def update(self, name: TableName, resource: bigquery.Table, *properties: str) -> Table:
        """Raises Conflict if the table has changed since `resource` was read."""
        with reporting(f"change the table {name}"):
            return _table(
                name,
                self._google.bigquery.update_table(resource, properties, **self._google.patience),
            )

    def drop(self, name: TableName) -> None:
        with reporting(f"drop the table {name}"):
            self._google.bigquery.delete_table(
                str(name), not_found_ok=True, **self._google.patience
            )


def external_config(addresses: list[str], format: FileFormat) -> dict[str, Any]:
    options: dict[str, dict[str, Any]] = {
        "csv": {
            "csvOptions": {
                "fieldDelimiter": format.delimiter,
                "skipLeadingRows": format.skip,
                "allowQuotedNewlines": True,
            }
        },
        "parquet": {"parquetOptions": {"enableListInference": True}},
        "avro": {"avroOptions": {"useAvroLogicalTypes": True}},
    }
    compression = {"compression": "GZIP"} if format.gzip else {}
    return {
        "sourceUris": addresses,
        "sourceFormat": SOURCE_FORMATS[format.name],
        **compression,
        **options.get(format.name, {}),
    }


def _table(name: TableName, found: bigquery.Table) -> Table:
    resource, by_time = found.to_api_repr(), found.time_partitioning
    buffered = int(resource.get("streamingBuffer", {}).get("estimatedRows", 0))
    is_filtered = found.require_partition_filter or resource.get("timePartitioning", {}).get(
        "requirePartitionFilter"
    )
    partitioned_by = (
        (by_time.field or "_PARTITIONTIME")
        if by_time
        else found.range_partitioning and found.range_partitioning.field
    )
    return Table(
        name,
        fields_of(found.schema),
        Partitioning(by_time.field, by_time.type_) if by_time and by_time.field else None,
        tuple(found.clustering_fields or ()),
        dict(found.labels),
        "EXTERNAL" if found.external_data_configuration else found.table_type or "TABLE",
        str(resource["creationTime"]),
        int(resource["lastModifiedTime"]) * 1000,
        (found.num_rows or 0) + buffered,
        is_streamed=buffered > 0,
        size=found.num_bytes or 0,
        filtered_by=(partitioned_by or "") if is_filtered else "",
        scales={
            field.name: field.scale or 0
            for field in found.schema
            if field.precision and field.mode != "REPEATED"
        },
        is_half_altered=any(SPARE.fullmatch(field.name) for field in found.schema),
    )
