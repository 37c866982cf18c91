"""A real PostgreSQL server on loopback, in a folder of its own."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.store.examples import eventually

PASSWORD = "s3cr3t-Hunter2"


def find_programs():
    """The folder of initdb and pg_ctl, which Debian keeps off the path; None if there is no server."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs):
        self.programs, self.port = programs, free_port()
        # Not pytest's folder, which only its owner may enter: PostgreSQL refuses to run as root.
        self.folder = Path(tempfile.mkdtemp(prefix="advisor-postgres-"))
        self.user = pwd.getpwnam("nobody").pw_uid if os.getuid() == 0 else None
        (self.folder / "password").write_text(PASSWORD)
        if self.user is not None:
            for path in (self.folder, self.folder / "password"):
                os.chown(path, self.user, -1)
        options = "--username=advisor --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --locale=C"
        self._run("initdb", "--no-sync", *options.split())

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "--options", options)

    def stop(self):
        """As in a crash: open transactions are cut off."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def url(self, database="postgres"):
        return f"postgresql://advisor:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        try:
            self.stop()
        finally:
            shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs / program, "--pgdata=data", *arguments]
        done = subprocess.run(command, cwd=self.folder, user=self.user, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


@contextmanager
def pgbouncer(program, server, url):
    """The same database through a pool of one connection, which every client therefore shares."""
    port = free_port()
    (server.folder / "users").write_text(f'"advisor" "{PASSWORD}"')
    (server.folder / "pgbouncer.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        + "max_prepared_statements = 0\n"
        * (_version(program) >= (1, 21))
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "--quiet", "pgbouncer.ini"], cwd=server.folder, user=server.user) as pool:
        try:
            eventually(listening)
            yield url.replace(f":{server.port}/", f":{port}/")
        finally:
            pool.kill()


def _version(program):
    return tuple(map(int, subprocess.check_output([program, "--version"], text=True).split()[1].split(".")))
