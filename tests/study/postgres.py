"""A private PostgreSQL server on loopback, which the tests may restart."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from glob import glob
from pathlib import Path


def find_programs():
    """Debian keeps the server's programs off the PATH."""
    found = shutil.which("initdb") or max(glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    return found and Path(found).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    def __init__(self, programs):
        self._programs, self._folder = programs, Path(tempfile.mkdtemp())
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        self.password = secrets.token_hex(8)
        self.port = free_port()
        self.url = f"postgresql://hpo:{self.password}@127.0.0.1:{self.port}/postgres"
        (self._folder / "password").write_text(self.password)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--username=hpo", "--pwfile=password", "--auth=password")
        self.start()

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self._folder, user=self._user, check=True, capture_output=True)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--log=log", f"--options={options}")

    def crash(self):
        self._run("pg_ctl", "stop", "--mode=immediate")

    @contextmanager
    def pooled(self, program):
        """The URL of a PgBouncer in transaction mode, whose clients share one session."""
        port = free_port()
        (self._folder / "users").write_text(f'"hpo" "{self.password}"\n')
        (self._folder / "pooler.ini").write_text(
            f"[databases]\npostgres = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        command = [program, "--quiet", "pooler.ini"]
        with subprocess.Popen(command, cwd=self._folder, user=self._user) as pooler:
            try:
                yield self.url.replace(f":{self.port}/", f":{port}/")
            finally:
                pooler.kill()

    def remove(self):
        self.crash()
        shutil.rmtree(self._folder)


class Relay:
    """Passes connections on to the server, but cuts them as each trial's commit is answered."""

    def __init__(self, server):
        self._port, self.cuts = server.port, 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = server.url.replace(f":{server.port}/", f":{self._listener.getsockname()[1]}/")
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        doomed, wrote = threading.Event(), False
        with client, socket.create_connection(("127.0.0.1", self._port)) as server:
            threading.Thread(target=self._answer, args=[server, client, doomed]).start()
            with suppress(OSError):
                while data := client.recv(1 << 16):
                    wrote = b"ROLLBACK" not in data and (wrote or b"INSERT INTO hpo_log" in data)
                    if wrote and b"COMMIT" in data:
                        doomed.set()
                    server.sendall(data)
            with suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

    def _answer(self, server, client, doomed):
        with suppress(OSError):
            while (data := server.recv(1 << 16)) and not doomed.is_set():
                client.sendall(data)
            self.cuts += doomed.is_set()
            client.shutdown(socket.SHUT_RDWR)
