"""A real Slurm of two nodes with a CPU each, in namespaces that have only loopback.

Slurm takes one node to have a GPU. Besides root, there are two users who share the group `lab`.
"""

import contextlib
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from tests.cluster.configs import CHECKOUT
from tests.cluster.ssh_site import OWN_PROCESSES
from tests.command import wait_until

LAB, USERS = 4000, {"ann": 4001, "bob": 4002}
SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
GresTypes=gpu
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
MailProg=/bin/true
StateSaveLocation={root}
SlurmdSpoolDir={root}/%n
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/%n.pid
SlurmctldLogFile={root}/controller.log
SlurmdLogFile={root}/%n.log
NodeName=n1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=1 RealMemory=4000 Gres=gpu:1
NodeName=n2 NodeHostname={host} NodeAddr=127.0.0.1 Port=17002 CPUs=1 RealMemory=4000
PartitionName=main Nodes=n1,n2 Default=YES State=UP
"""
# The resolver finds no address for a host whose only one is 127.0.0.1.
START = """
mount --bind passwd /etc/passwd && mount --bind group /etc/group
ip link set lo up && ip addr add 127.0.0.2/8 dev lo
slurmctld && slurmd -N n1 && slurmd -N n2 && echo ready
while sleep 1; do :; done
"""


class SlurmSite:
    def __enter__(self):
        tools = ("slurmctld", "slurmd", "sbatch", "ip", "unshare", "nsenter", "setpriv")
        if missing := [tool for tool in tools if not shutil.which(tool)]:
            pytest.skip(f"not on PATH: {', '.join(missing)}")
        if subprocess.run([*OWN_PROCESSES, "--net", "true"], capture_output=True).returncode:
            pytest.skip("namespaces need root")
        self.root = Path(tempfile.mkdtemp(prefix="vcl-slurm-", dir="/tmp"))
        self.root.chmod(0o755)
        self._write_configs()
        variables = {"SLURM_CONF": str(self.root / "slurm.conf"), "PYTHONPATH": str(CHECKOUT)}
        self._environment = os.environ | variables
        del self._environment["VCL_CACHE"]
        command = [*OWN_PROCESSES, "--net", "bash", "-ec", self._python_for_users() + START]
        options = {"cwd": self.root, "env": self._environment, "stdout": subprocess.PIPE}
        self._holder = psutil.Popen(command, **options)
        try:
            assert self._holder.stdout.readline() == b"ready\n"
            wait_until(lambda: self.run("sinfo", "-hN", "-o%T").stdout.split() == ["idle"] * 2, 60)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._holder.kill()
        self._holder.communicate()
        shutil.rmtree(self.root, ignore_errors=True)

    def run(self, *command, status=0, user=None):
        """On the login node."""
        if user:
            identity = (f"--reuid={user}", f"--regid={user}", "--init-groups")
            command = (f"HOME={self.root / user}", "setpriv", *identity, *command)
        enter = ("nsenter", f"--target={self._holder.children()[0].pid}", "--net", "--pid", "-m")
        done = subprocess.run(
            [*enter, "env", f"--chdir={self.root}", *map(str, command)],
            env=self._environment,
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == status, f"{done.stdout}\n{done.stderr}"
        return done

    def vcl(self, *arguments, **options):
        return self.run(sys.executable, "-m", "vcl", *arguments, **options)

    def jobs(self):
        """The state of each that has not ended."""
        lines = self.run("squeue", "--noheader", "--array", "-o%i %T").stdout.splitlines()
        return dict(map(str.split, lines))

    def await_jobs(self):
        def ended():
            jobs = self.jobs()
            for job in (job for job, state in jobs.items() if state == "PENDING"):
                # Slurm holds a requeued job back for two minutes. That can be cut short, but
                # a node refuses a job in the second in which it revoked its last credential.
                time.sleep(2)
                self.run("sh", "-c", f"scontrol update job={job} starttime=now; true")
            return not jobs

        wait_until(ended)

    def processes_of(self, job):
        found = []
        for process in self._holder.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                variables = process.environ()
                place = (variables.get(f"SLURM_ARRAY_{it}_ID", "") for it in ("JOB", "TASK"))
                if process.name() == "slurm_script" and "_".join(place) == job:
                    found += [process, *process.children(recursive=True)]
        return found

    def _write_configs(self):
        host = socket.gethostname().partition(".")[0]
        (self.root / "slurm.conf").write_text(SLURM_CONF.format(host=host, root=self.root))
        (self.root / "gres.conf").write_text("NodeName=n1 Name=gpu File=/dev/null\n")
        accounts, groups = Path("/etc/passwd").read_text(), Path("/etc/group").read_text()
        for user, number in USERS.items():
            (self.root / user).mkdir()
            os.chown(self.root / user, number, number)
            accounts += f"{user}:*:{number}:{number}::{self.root / user}:/bin/bash\n"
            groups += f"{user}:x:{number}:\n"
        (self.root / "passwd").write_text(accounts)
        (self.root / "group").write_text(f"{groups}lab:x:{LAB}:{','.join(USERS)}\n")

    def _python_for_users(self):
        """The site has a /root of its own, with only the Python and vcl that lie there."""
        lines = ["mkdir root", "mount -t tmpfs -o mode=755 none root"]
        for folder in sorted({CHECKOUT, Path(sys.prefix), Path(sys.base_prefix)}):
            if folder.is_relative_to("/root"):
                inside = shlex.quote(str(folder)[1:])
                lines += [f"mkdir -p {inside}", f"mount --bind /{inside} {inside}"]
        return "\n".join([*lines, "mount --rbind root /root"])
