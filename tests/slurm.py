"""A private one-node Slurm cluster on loopback, for tests. It needs root, but no systemd."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from servers import free_port, kill_tree

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")

_CONFIG = """\
ClusterName=test
SlurmctldHost=localhost({address})
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
# A requeued job waits until its credential has expired, which takes two minutes by default.
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr={address} CPUs=2
PartitionName=main Nodes=localhost Default=YES
"""


def obstacle():
    """Why no cluster can start here, or None."""
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        return f"{missing[0]} is not installed; .ci/install-slurm installs it"
    if not _address().startswith("127."):
        return "this machine's name does not resolve to loopback, where Slurm would listen"
    return None if os.geteuid() == 0 else "a Slurm node must run as root"


def _address():
    return socket.gethostbyname(socket.gethostname())


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {"SLURM_CONF": str(folder / "slurm.conf")}

    def ask(self, *command):
        done = subprocess.run(
            command, env=os.environ | self.environment, capture_output=True, text=True, timeout=60
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def queue(self):
        return self.ask("squeue", "--noheader", "--array", "--format=%i").split()

    def _wait_until(self, ready, seconds=60):
        deadline = time.monotonic() + seconds
        while not ready():
            if time.monotonic() > deadline:
                logs = "\n".join(file.read_text() for file in self.folder.glob("*.log"))
                raise RuntimeError(f"Slurm is not answering as it should:\n{logs}")
            time.sleep(0.2)


@contextmanager
def slurm_cluster():
    """A started Cluster. Its jobs are killed and its daemons stopped on the way out."""
    with ExitStack() as stack:
        # Not pytest's folder: a socket's path must be short.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        folder.chmod(0o755)
        cluster = Cluster(folder)
        (folder / "spool").mkdir()
        (folder / "slurm.conf").write_text(
            _CONFIG.format(
                folder=folder,
                address=_address(),
                controller_port=free_port(),
                node_port=free_port(),
            )
        )
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(secrets.token_bytes(128))

        def start(*command):
            with (folder / f"{command[0]}.log").open("wb") as log:
                daemon = subprocess.Popen(
                    command,
                    env=os.environ | cluster.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    process_group=0,
                )
            stack.callback(kill_tree, daemon)

        files = (f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed"))
        start("munged", "--foreground", f"--socket={folder}/munge.socket", *files)
        cluster._wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D", "-i")
        start("slurmd", "-D", "-N", "localhost")
        cluster._wait_until(lambda: cluster.ask("sinfo", "--noheader", "--format=%t") == "idle")
        try:
            yield cluster
        finally:
            cluster.ask("scancel", "--partition=main")
            cluster._wait_until(lambda: not cluster.queue())
