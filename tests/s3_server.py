"""A real S3 server, SeaweedFS, on free loopback ports.

A write may stall until 15 seconds after a start, while the server waits for others to join it.
"""

import contextlib
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest

PORTS = [
    f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class S3Server:
    bucket = "vcl"

    def __init__(self, folder):
        self.folder = folder
        self.ports = dict(zip(PORTS, free_ports(len(PORTS)), strict=True))
        self.port = self.ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        """Start, or come back on the same ports with the same data."""
        command = [
            *("weed", "-logtostderr", "server", "-s3", f"-dir={self.folder}", "-ip=127.0.0.1"),
            *("-ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none"),
            *("-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256", "-volume.max=100"),
            *(f"-{name}={port}" for name, port in self.ports.items()),
        ]
        keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "testtest"}
        with open(self.folder / "weed.log", "ab") as log:
            self.process = subprocess.Popen(command, env=os.environ | keys, stdout=log, stderr=log)
        try:
            self._await_first_answer()
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()  # SIGTERM takes half a minute.
        self.process.wait()
        for path in self.sockets():
            path.unlink(missing_ok=True)

    def sockets(self):
        """The server's parts also talk through these, which it names by port and puts in /tmp."""
        names = (f"seaweedfs-*-{port}.sock" for port in self.ports.values())
        return [path for name in names for path in Path("/tmp").glob(name)]

    def _await_first_answer(self):
        s3fs = pytest.importorskip("s3fs")
        client = s3fs.S3FileSystem(
            key="test", secret="testtest", endpoint_url=self.endpoint, skip_instance_cache=True
        )
        deadline = time.monotonic() + 120
        while True:
            try:
                socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
                if not client.exists(f"{self.bucket}/ready"):
                    client.makedirs(self.bucket, exist_ok=True)
                    client.pipe_file(f"{self.bucket}/ready", b"ready" * 1000)
                client.cat_file(f"{self.bucket}/ready")
                return
            except Exception:
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
