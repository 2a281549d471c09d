"""Events as Google sends them, a deployed function to send them to, and the tools that judge."""

import base64
import hashlib
import itertools
import json
import os
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import httpx
from emulators import free_port, wait_for_port
from filelock import FileLock

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bqfeed-tests"
PROD = {"project": "acme-data", "location": "EU", "storage": "gs://acme-feeds"}

_ids = itertools.count(1)


def push(data=None, **attributes):
    encoded = base64.b64encode(json.dumps(data).encode()).decode() if data else ""
    message = {"attributes": attributes, "data": encoded, "messageId": str(next(_ids))}
    return {"message": message, "subscription": "projects/p/subscriptions/s"}


def file_event(site, path, type="OBJECT_FINALIZE"):
    return push(bucketId=site.bucket, objectId=f"{site.prefix}/{path}", eventType=type)


def landed(site, path, content):
    site.land(path, content)
    return file_event(site, path)


def table_event(site, table, dataset="main"):
    name = f"projects/{site.environment['project']}/datasets/{site.prefix}_{dataset}/tables/{table}"
    return push({"protoPayload": {"resourceName": name, "metadata": {"tableDataChange": {}}}})


def in_process(site):
    """Sends a body to a function of its own, as a new instance would be, and gives the reply."""
    from bqfeed.function import Function

    function = Function(site.folder, site.env)

    def send(body, method="POST", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        request = SimpleNamespace(method=method, headers=headers or {}, get_data=lambda: data)
        text, status, _ = function(request)
        return SimpleNamespace(status=status, body=json.loads(text))

    return send


def deploy(site, *arguments):
    """The command's result, with the folder that it wrote."""
    done = site.cli("deploy", "--json", *arguments)
    assert done.status == 0, done.err
    result = json.loads(done.out)
    return SimpleNamespace(**result | {"folder": Path(result["folder"])})


@cache
def tools():
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "deploy.lock"):
        return Path(subprocess.check_output([HERE / "install"], text=True).strip())


def clean_environment(requirements):
    """A Python that has these requirements and nothing else, bqfeed least of all."""
    home = CACHE / "function"
    stamp = hashlib.sha256(sys.version.encode() + requirements.read_bytes()).hexdigest()
    with FileLock(CACHE / "function.lock"):
        if not (home / stamp).exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
            pip = [home / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
            # With no dependencies added, the check shows that the list is complete.
            install = ["install", "--quiet", "--no-deps", "--no-compile", "-r", requirements]
            subprocess.run([*pip, *install], check=True)
            subprocess.run([*pip, "check"], check=True)
            (home / stamp).touch()
    return home


@contextmanager
def served(source, log, **variables):
    """The function's source under the Functions Framework. Yields its address."""
    port = free_port()
    framework = clean_environment(source / "requirements.txt") / "bin" / "functions-framework"
    command = [framework, "--target", "handle", "--host", "127.0.0.1", "--port", str(port)]
    kept = ("STORAGE_EMULATOR_HOST", "BIGQUERY_EMULATOR_HOST", "NO_GCE_CHECK")
    environment = {name: os.environ[name] for name in kept} | {"HOME": str(log.parent)} | variables
    with (
        log.open("wb") as output,
        subprocess.Popen(command, cwd=source, env=environment, stdout=output) as process,
    ):
        try:
            wait_for_port(port, process)
            yield f"http://127.0.0.1:{port}/"
        finally:
            process.terminate()


def post(url, body, **options):
    return httpx.post(url, json=body, timeout=300, **options)


def execute(workflow, function_url):
    """Check a definition against the schema, and run it on the emulator."""
    python = tools() / "workflows" / "bin" / "python"
    environment = {"BQFEED_FUNCTION": function_url, "NO_GCE_CHECK": "true"}
    command = [python, HERE / "run_workflow.py", workflow]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
