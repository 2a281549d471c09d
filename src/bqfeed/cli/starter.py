"""`bqfeed init`: an example project, copied into a folder."""

from pathlib import Path

import msgspec

from bqfeed.cli.arguments import EXAMPLES
from bqfeed.errors import ConfigError
from bqfeed.spec.json_schema import json_schema


def write_example(name: str, folder: Path) -> list[str]:
    """Nothing that is there is overwritten. Returns the paths written."""
    example = EXAMPLES / name
    sources = sorted(
        path for path in example.rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    files = {path.relative_to(example).as_posix(): path.read_bytes() for path in sources}
    if taken := [path for path in files if (folder / path).exists()]:
        raise ConfigError(
            f"{folder / taken[0]} exists already.", hint="Choose an empty folder with -C."
        )
    extras = {
        ".gitignore": b".bqfeed/\n.env\n",
        "feeds.schema.json": msgspec.json.format(msgspec.json.encode(json_schema())) + b"\n",
    }
    files |= {path: content for path, content in extras.items() if not (folder / path).exists()}
    try:
        for path, content in files.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    except BaseException:  # half a project would stop the next try
        for path in files:
            (folder / path).unlink(missing_ok=True)
        raise
    return list(files)
