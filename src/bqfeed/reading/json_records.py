"""Splits JSON text into its records, each with the line that it starts on."""

import json
import re
from collections.abc import Iterator

from bqfeed.reading.contents import Contents
from bqfeed.reading.json_shapes import TOO_DEEP

_BETWEEN_RECORDS = re.compile(r"\s*,?\s*")


def has_a_record_per_line(contents: Contents) -> bool:
    start = contents.head.decode(contents.encoding, "ignore").lstrip()
    first, ending, _ = start.replace("\r", "\n").partition("\n")
    if start.startswith("["):
        return False
    return not ending or first.rstrip().endswith("}") or contents.name.lower().endswith("l")


def split_lines(contents: Contents) -> Iterator[tuple[int, str]]:
    return ((n, text) for n, text in enumerate(contents.lines(), 1) if not text.isspace())


def split_document(contents: Contents) -> Iterator[tuple[int, str]]:
    """An array of records, or records one after another, with line breaks anywhere."""
    decoder, line = json.JSONDecoder(parse_int=str, parse_float=str), 1
    text, at, is_open, has_ended = "", 0, None, False
    try:
        with contents.text() as stream:
            while True:
                start = _BETWEEN_RECORDS.match(text, at).end()  # type: ignore[union-attr]
                line, at = line + text.count("\n", at, start), start
                if is_open is None and at < len(text):
                    is_open = text[at] == "["
                    at += is_open
                elif is_open and text.startswith("]", at):
                    is_open, at = False, at + 1
                elif at == len(text) and has_ended and not is_open:
                    return
                else:
                    try:
                        end = decoder.raw_decode(text, at)[1]
                    except json.JSONDecodeError as error:
                        if has_ended or len(text) - at > contents.longest:
                            line += text.count("\n", at, error.pos)
                            raise _invalid(contents, error, line) from None
                        more = stream.read(max(1 << 18, len(text) - at))
                        text, at, has_ended = text[at:] + more, 0, not more
                    else:
                        yield line, text[at:end]
                        line, at = line + text.count("\n", at, end), end
    except UnicodeError as error:
        raise contents.undecodable(error, line - 1 + text.count("\n", at)) from error
    except RecursionError:
        raise contents.error(TOO_DEEP) from None


def _invalid(contents: Contents, error: json.JSONDecodeError, line: int) -> Exception:
    hint = f"It may be cut short. A record may have {contents.longest:,} characters."
    return contents.error(f"This is not valid JSON: {error.msg}.", hint, line)
