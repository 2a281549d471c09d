"""Rows as the bytes of each format, written by that format's usual library."""

import io
import json
import zipfile

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def jsonl(records):
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def parquet(columns, **options):
    data = io.BytesIO()
    pq.write_table(pa.table(columns), data, **options)
    return data.getvalue()


def avro(fields, records, **options):
    data = io.BytesIO()
    schema = {
        "type": "record",
        "name": "Row",
        "fields": [{"name": name, "type": type} for name, type in fields.items()],
    }
    fastavro.writer(data, schema, records, **options)
    return data.getvalue()


def xlsx(formats=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, format in (formats or {}).items():
            sheet[cell].number_format = format
    data = io.BytesIO()
    workbook.save(data)
    return data.getvalue()


def zipped(**members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()
