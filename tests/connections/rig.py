"""Real SFTP, S3, PostgreSQL and MariaDB servers on loopback.

On Debian, what is missing is unpacked into the user's cache; only PostgreSQL is the system's own.
"""

from __future__ import annotations

import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote
from urllib.request import Request, urlopen
from xml.etree import ElementTree

from emulators import free_port

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "bqfeed-tests/servers"
HOST = "127.0.0.1"
# With what an address would need escaped.
PASSWORD = "made/up@Pa55#w:rd%41"
# sshd and PostgreSQL are not run as root.
ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_ACCOUNT: dict[str, Any] = (
    {"user": ACCOUNT.pw_uid, "group": ACCOUNT.pw_gid, "extra_groups": []}
    if os.geteuid() == 0
    else {}
)
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def _run(*command: Any, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {(done.stderr or done.stdout)[-600:]}")
    return done.stdout


def _python() -> Path:
    """The Python of an environment that holds the S3 server."""
    home = CACHE / "python"
    if not (home / "ready").exists():
        _run(sys.executable, "-m", "venv", "--clear", home)
        _run(home / "bin/python", "-m", "pip", "install", "moto[s3]==5.2.7", "flask", "flask-cors")
        (home / "ready").touch()
    return home / "bin/python"


def _debian(*packages: str) -> Path:
    """The root of a folder in which these packages are unpacked."""
    root = CACHE / packages[0]
    if not (root / "ready").exists():
        root.mkdir(parents=True, exist_ok=True)
        if os.geteuid() == 0:
            _run("apt-get", "update")
        with tempfile.TemporaryDirectory() as name:
            _run("apt-get", "download", *packages, cwd=name)
            for package in Path(name).glob("*.deb"):
                _run("dpkg", "--extract", package, root)
        (root / "ready").touch()
    return root


def _with_libraries(root: Path) -> dict[str, str]:
    return os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, root.glob("usr/lib/*-linux-gnu")))}


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bqfeed-server-") as name:
        os.chown(name, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        yield Path(name)


@contextmanager
def _serving(
    port: int, *command: Any, stop: int = signal.SIGTERM, **options: Any
) -> Iterator[None]:
    """Run a server, from the moment that its port answers."""
    with tempfile.TemporaryFile() as log:
        server = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )
        try:
            deadline = time.monotonic() + 90
            while True:
                with suppress(OSError), socket.create_connection((HOST, port)):
                    break
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{command[0]} did not start: {log.read()[-600:]!r}")
                time.sleep(0.05)
            yield
        finally:
            server.send_signal(stop)
            with suppress(subprocess.TimeoutExpired):
                server.wait(20)
            server.kill()
            server.wait()


@dataclass
class Sftp:
    """`folder` is where a session starts. `key` is the text of the user's private key."""

    url: str
    key: str
    host_key: str
    folder: Path

    def put(self, path: str, content: bytes) -> None:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content)

    def files(self, folder: str) -> dict[str, bytes]:
        return {path: (self.folder / path).read_bytes() for path in self.writes(folder)}

    def writes(self, folder: str) -> dict[str, object]:
        """For each file, a value that changes whenever it is written."""
        found = (path for path in (self.folder / folder).rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.stat().st_ctime_ns for path in found}


@contextmanager
def sftp() -> Iterator[Sftp]:
    """OpenSSH, with a made-up user whom only this server knows. It takes only a key."""
    root, port = (
        _debian("openssh-server", "openssh-client", "libwrap0", "libnss-wrapper"),
        free_port(),
    )
    keygen = root / "usr/bin/ssh-keygen"
    with _scratch() as home:
        # Copied, since the account may not be able to read the cache.
        shutil.copytree(root / "usr/lib", home / "usr/lib", symlinks=True)
        shutil.copy(root / "usr/sbin/sshd", home)
        (home / "files").mkdir()
        for name in ("host", "user"):
            _run(keygen, "-q", "-t", "ed25519", "-N", "", "-C", name, "-f", home / name)
        (home / "config").write_text(f"""
            ListenAddress {HOST}:{port}
            HostKey {home}/host
            AuthorizedKeysFile {home}/user.pub
            AuthenticationMethods publickey
            StrictModes no
            PidFile none
            DisableForwarding yes
            Subsystem sftp internal-sftp
            ForceCommand internal-sftp
        """)
        (home / "passwd").write_text(
            f"acme:x:{ACCOUNT.pw_uid}:{ACCOUNT.pw_gid}::{home}/files:/bin/sh\n"
        )
        (home / "group").write_text(f"acme:x:{ACCOUNT.pw_gid}:\n")
        users = {
            "LD_PRELOAD": "libnss_wrapper.so",
            "NSS_WRAPPER_PASSWD": f"{home}/passwd",
            "NSS_WRAPPER_GROUP": f"{home}/group",
        }
        for name in ("files", "host"):
            os.chown(home / name, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
        host_key = _run(keygen, "-l", "-f", home / "host.pub").split()[1]
        with _serving(
            port,
            home / "sshd",
            "-De",
            "-f",
            home / "config",
            env=_with_libraries(home) | users,
            **AS_ACCOUNT,
        ):
            yield Sftp(
                f"sftp://acme@{HOST}:{port}", (home / "user").read_text(), host_key, home / "files"
            )


@dataclass
class S3:
    """One bucket, which keeps versions. The server takes any keys, and checks no signature."""

    endpoint: str
    bucket: str = "lake"
    access_key: str = "MADEUPACCESSKEY"
    secret_key: str = "made-up-secret-key"

    def headers(self) -> dict[str, str]:
        scope = f"{self.access_key}/20250101/us-east-1/s3/aws4_request"
        return {
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}",
            "Content-Type": "binary/octet-stream",
        }

    def request(self, method: str, path: str, content: bytes | None = None) -> bytes:
        with urlopen(
            Request(f"{self.endpoint}/{self.bucket}{path}", content, self.headers(), method=method)
        ) as reply:
            return bytes(reply.read())

    def put(self, path: str, content: bytes) -> None:
        self.request("PUT", f"/{quote(path)}", content)

    def files(self, folder: str) -> dict[str, bytes]:
        return {path: self.request("GET", f"/{quote(path)}") for path in self.writes(folder)}

    def writes(self, folder: str) -> dict[str, object]:
        """For each of the first 1,000 files, a value that changes whenever it is written."""
        listing = ElementTree.fromstring(self.request("GET", f"?versions&prefix={quote(folder)}/"))
        latest = (v for v in listing.iterfind("{*}Version") if v.findtext("{*}IsLatest") == "true")
        return {v.findtext("{*}Key", ""): v.findtext("{*}VersionId") for v in latest}


@contextmanager
def s3() -> Iterator[S3]:
    port = free_port()
    with _serving(port, _python(), "-m", "moto.server", "-H", HOST, "-p", str(port)):
        store = S3(f"http://{HOST}:{port}")
        store.request("PUT", "")
        store.request(
            "PUT",
            "?versioning",
            b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>",
        )
        yield store


@dataclass
class Database:
    """`sql` runs as the owner, and returns rows as text."""

    url: str
    client: list[Any]
    environment: dict[str, str] | None = None

    def sql(self, statements: str) -> str:
        return _run(*self.client, input=statements, env=self.environment).strip()


def _private(file: Path, content: bytes) -> Path:
    file.write_bytes(content)
    file.chmod(0o600)
    os.chown(file, ACCOUNT.pw_uid, ACCOUNT.pw_gid)
    return file


@contextmanager
def postgresql(certificate: bytes) -> Iterator[Database]:
    """The server's zone is far from UTC, so that a client that mixes the two shows it."""
    if not list(Path("/usr/lib/postgresql").glob("*/bin/initdb")):
        _run("apt-get", "update")
        _run("apt-get", "install", "-y", "--no-install-recommends", "postgresql")
    programs, port = max(Path("/usr/lib/postgresql").glob("*/bin/initdb")).parent, free_port()
    with _scratch() as home:
        setup = [
            "--username=owner",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
            "--auth-local=trust",
        ]
        _run(
            programs / "initdb",
            home / "data",
            *setup,
            "--auth-host=scram-sha-256",
            cwd=home,
            **AS_ACCOUNT,
        )
        server = [
            programs / "postgres",
            "-D",
            home / "data",
            "-h",
            HOST,
            "-p",
            str(port),
            "-k",
            home,
            "-F",
        ]
        pem = _private(home / "server.pem", certificate)
        server += ["--ssl=on", f"--ssl-cert-file={pem}", f"--ssl-key-file={pem}"]
        with _serving(
            port, *server, "--timezone=Asia/Kathmandu", stop=signal.SIGQUIT, cwd=home, **AS_ACCOUNT
        ):
            address = ["-h", str(home), "-p", str(port), "-U", "owner"]
            while (
                subprocess.run(
                    [programs / "pg_isready", "-q", "-d", "postgres", *address]
                ).returncode
                == 1
            ):
                time.sleep(0.05)
            _run(programs / "createdb", *address, "shop")
            client = [
                programs / "psql",
                *address,
                "-XqAt",
                "-v",
                "ON_ERROR_STOP=1",
                "dbname=shop client_encoding=UTF8",
            ]
            database = Database(f"postgresql://reader:${{DB_PASSWORD}}@{HOST}:{port}/shop", client)
            # It may write too, so that only bqfeed keeps it from that.
            database.sql(f"CREATE USER reader SUPERUSER PASSWORD '{PASSWORD}'")
            yield database


@contextmanager
def mariadb(certificate: bytes) -> Iterator[Database]:
    """The server's zone is far from UTC here too."""
    root = _debian("mariadb-server-core", "mariadb-client-core", "libaio1", "liburing2")
    usr, environment, port = root / "usr", _with_libraries(root), free_port()
    with tempfile.TemporaryDirectory(prefix="bqfeed-server-") as home:
        places = [
            "--no-defaults",
            f"--basedir={usr}",
            f"--datadir={home}/data",
            "--innodb-log-file-size=8M",
        ]
        _run(
            usr / "bin/mariadb-install-db",
            *places,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
            env=environment,
        )
        server = [
            usr / "sbin/mariadbd",
            *places,
            f"--bind-address={HOST}",
            f"--port={port}",
            f"--socket={home}/socket",
        ]
        options = ["--user=root"] * (os.geteuid() == 0) + [
            "--character-set-server=utf8mb4",
            "--default-time-zone=+05:45",
            f"--ssl-cert={_private(Path(home, 'server.pem'), certificate)}",
        ]
        with _serving(port, *server, *options, env=environment):
            client = [
                usr / "bin/mariadb",
                "--no-defaults",
                "-BN",
                "-uroot",
                f"-S{home}/socket",
                "--default-character-set=utf8mb4",
            ]
            setup = f"""CREATE DATABASE shop;
                        CREATE USER reader@'{HOST}' IDENTIFIED BY '{PASSWORD}';
                        GRANT ALL ON shop.* TO reader@'{HOST}';
                        ALTER USER root@localhost IDENTIFIED BY '{PASSWORD}!'"""
            _run(*client, input=setup, env=environment)
            yield Database(
                f"mysql://reader:${{DB_PASSWORD}}@{HOST}:{port}/shop",
                [*client, f"-p{PASSWORD}!", "shop"],
                environment,
            )
