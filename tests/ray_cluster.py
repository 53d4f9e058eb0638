"""A real Ray cluster on loopback, whose nodes are process groups that the test owns."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.s3_server import free_ports

# The dashboard's process would ask cloud metadata addresses where it runs.
# Nothing connects through the client server, which takes over a second to start.
# And the switch that keeps Ray on loopback makes `ray start` alone refuse to join a cluster.
RAY_WITHOUT_DASHBOARD = """
from types import SimpleNamespace
from ray._private.node import Node
Node.start_api_server = Node.start_ray_client_server = lambda *args, **options: None
from ray.scripts import scripts
constants = vars(scripts.ray_constants) | {"ENABLE_RAY_CLUSTER": True}
scripts.ray_constants = SimpleNamespace(**constants)
scripts.main()
"""
NO_IDLE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}


class RayCluster:
    def __init__(self):
        [self.port] = free_ports(1)
        self.address = f"127.0.0.1:{self.port}"
        self.nodes = []

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True)
        self.home = Path(self._folder.name)
        (self.home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        return self

    def __exit__(self, *exception):
        for node in self.nodes:
            self.kill(node)
        self._folder.cleanup()

    def add_node(self, cpus, *options, **variables):
        """The first is the head."""
        try:
            return self._start_node(cpus, options, variables)
        except AssertionError:
            # A raylet gives its agent 15 s to start, which a busy machine can miss.
            self.kill(self.nodes.pop())
            return self._start_node(cpus, options, variables)

    def _start_node(self, cpus, options, variables):
        role = (
            [f"--address={self.address}"]
            if self.nodes
            else ["--head", f"--port={self.port}", f"--temp-dir={self.home}/t"]
        )
        command = [
            *(sys.executable, "-c", RAY_WITHOUT_DASHBOARD, "start", "--block", *role),
            *("--node-ip-address=127.0.0.1", f"--num-cpus={cpus}", "--disable-usage-stats"),
            *("--object-store-memory=100000000", "--min-worker-port=0", "--max-worker-port=0"),
            *("--dashboard-agent-listen-port=0", "--include-log-monitor=false", *options),
        ]
        hub = os.environ.get("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
        environment = os.environ | {"HOME": str(self.home), "HF_HOME": hub, "PYTHONUNBUFFERED": "1"}
        environment |= NO_IDLE_WORKERS | variables
        log = self.home / f"node-{len(self.nodes)}.log"
        with log.open("wb") as file:
            node = subprocess.Popen(
                command, env=environment, stdout=file, stderr=file, start_new_session=True
            )
        self.nodes.append(node)
        deadline = time.monotonic() + 180
        while "Ray runtime started" not in log.read_text():
            assert node.poll() is None, log.read_text()
            assert time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        return node

    def kill(self, node):
        """As a spot instance ends: without warning."""
        with contextlib.suppress(ProcessLookupError):
            os.killpg(node.pid, signal.SIGKILL)
        node.wait()
