"""Servers on loopback, and what Linux says of their CPU and memory."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

import click

ROOT = Path(__file__).parent.parent
PEERS = ROOT / "benchmarks/.venv/bin"


class Failed(click.ClickException):
    """A wrong answer or a missing program. Either ends the run, so that no error is timed."""


def expect(holds, what, got=""):
    if not holds:
        raise Failed(f"Expected {what}. {str(got)[:2000]}")


@dataclass(frozen=True)
class Server:
    pid: int
    port: int
    seconds_to_ready: float

    def cpu(self):
        """User and system seconds of the process and its children, including those that ended."""
        return sum(map(_cpu, _family(self.pid)))

    def memory(self):
        """Resident bytes of the process and its children."""
        pages = sum(int(_stat(pid)[21]) for pid in _family(self.pid))
        return pages * os.sysconf("SC_PAGE_SIZE")

    def reset_peak_memory(self):
        """Starts a new peak, and returns the resident bytes that it starts from."""
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return self.peak_memory()

    def peak_memory(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _family(pid):
    yield pid
    with suppress(OSError):
        for listed in list(Path(f"/proc/{pid}/task").glob("*/children")):
            for child in listed.read_text().split():
                yield from _family(int(child))


def _cpu(pid):
    try:
        own = time.clock_gettime(~pid << 3 | 2)  # What clock_getcpuclockid(3) returns.
        return own + sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
    except OSError:
        return 0  # It has just ended, so its parent now counts it.


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def answers(path):
    def ready(port):
        connection = HTTPConnection("127.0.0.1", port, timeout=60)
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    return ready


@contextmanager
def serving(command, ready=listening, stop=signal.SIGTERM, **options):
    """Runs a server until the block ends. The command must end with its port option."""
    port = free_port()
    with tempfile.TemporaryFile() as log:
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, str(port)], stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
        )
        try:
            while not ready(port):
                if process.poll() is not None or time.perf_counter() - began > 120:
                    log.seek(0)
                    raise Failed(f"{command[0]} did not start:\n{log.read().decode()[-4000:]}")
                time.sleep(0.02)
            yield Server(process.pid, port, time.perf_counter() - began)
        finally:
            process.send_signal(stop)
            try:
                process.wait(20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def program(name):
    """Finds a program. Debian keeps PostgreSQL's programs off the PATH."""
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = shutil.which(name) or (debian and debian[-1])
    expect(found, f"{name} to be installed")
    return found


def peer(name):
    expect((PEERS / name).exists(), "the peers' venv", "Run `make benchmarks/.venv/.ready`.")
    return PEERS / name


@contextmanager
def postgres():
    """Runs PostgreSQL with its default settings, so every commit is flushed to disk."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.

    def ready(port):
        ask = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "doorward"]
        return subprocess.run(ask).returncode == 0

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        create = [program("initdb"), folder, "-U", "doorward", "-A", "trust", "-E", "UTF8", "-N"]
        subprocess.run(create, check=True, capture_output=True, user=user, cwd=folder)
        command = [program("postgres"), "-D", folder, "-h", "127.0.0.1", "-k", "", "-p"]
        with serving(command, ready, signal.SIGINT, user=user, cwd=folder) as server:
            yield server


def redis():
    return serving([program("redis-server"), "--bind", "127.0.0.1", "--save", "", "--port"])
