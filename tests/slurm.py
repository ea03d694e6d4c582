"""A real Slurm of two nodes, each a network namespace that reaches only the other."""

import os
import subprocess
import uuid
from contextlib import ExitStack, contextmanager, suppress

import psutil
from helpers import require, wait_until

ADDRESSES = {"n1": "192.0.2.1", "n2": "192.0.2.2"}


class Nodes:
    def __init__(self, folder):
        tag = uuid.uuid4().hex[:8]
        self.namespaces = {node: f"daskcluster-{tag}-{node}" for node in ADDRESSES}
        self.environment = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

    def on(self, node):
        # Unlike `ip netns exec`, this leaves /sys as slurmd needs it.
        return ["nsenter", f"--net=/run/netns/{self.namespaces[node]}"]

    def run(self, *command, node="n1", check=True, env=None):
        done = subprocess.run(
            [*self.on(node), *map(str, command)],
            env=self.environment | (env or {}),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip() if check else done

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job)

    def listening(self, node):
        """Return the (address, port) of everything that Python serves on a node."""
        lines = self.run("ss", "--listening", "--tcp", "--numeric", "--processes", node=node)
        ours = [line for line in lines.splitlines()[1:] if '"s' not in line]  # not Slurm's own
        return [tuple(line.split()[3].rsplit(":", 1)) for line in ours]

    def close(self):
        for namespace in self.namespaces.values():
            for pid in subprocess.check_output(["ip", "netns", "pids", namespace]).split():
                with suppress(psutil.NoSuchProcess):
                    psutil.Process(int(pid)).kill()
            subprocess.run(["ip", "netns", "delete", namespace], check=True)


def _configuration(folder):
    return f"""
        ClusterName=test
        SlurmctldHost=localhost({ADDRESSES["n1"]})
        AuthInfo=socket={folder}/munge.socket
        ProctrackType=proctrack/linuxproc
        StateSaveLocation={folder}/state
        SlurmdSpoolDir={folder}/spool-%n
        SlurmctldLogFile={folder}/controller.log
        SlurmdLogFile={folder}/%n.log
        SlurmctldPidFile={folder}/controller.pid
        SlurmdPidFile={folder}/%n.pid
        SlurmdParameters=config_overrides
        SchedulerParameters=sched_interval=1,batch_sched_delay=0
        SelectType=select/cons_tres
        SelectTypeParameters=CR_CPU_Memory
        PartitionName=debug Nodes=ALL Default=YES State=UP
    """ + "".join(
        f"NodeName={node} NodeHostname={node} NodeAddr={address} CPUs=4 RealMemory=9000\n"
        for node, address in ADDRESSES.items()
    )


@contextmanager
def two_nodes(folder):
    require("ip", "munged", "slurmctld", "slurmd", "sbatch", root=True)
    nodes = Nodes(folder)
    with ExitStack() as stack:
        for namespace in nodes.namespaces.values():
            subprocess.run(["ip", "netns", "add", namespace], check=True)
        stack.callback(nodes.close)
        nodes.run(
            *f"ip link add eth0 type veth peer name eth0 netns {nodes.namespaces['n2']}".split()
        )
        for node, address in ADDRESSES.items():
            for step in [f"addr add {address}/24 dev eth0", "link set lo up", "link set eth0 up"]:
                nodes.run("ip", *step.split(), node=node)
        for node in ADDRESSES:  # Dask finds a node's own address by its default route
            nodes.run(*["ip", "route", "add", "default", "dev", "eth0"], node=node)

        (folder / "slurm.conf").write_text(_configuration(folder))
        nodes.run("mungekey", "--create", f"--keyfile={folder}/key")
        files = [f"--{name}-file={folder}/{name}" for name in ("key", "pid", "log", "seed")]
        nodes.run("munged", "--force", f"--socket={folder}/munge.socket", *files)
        nodes.run("slurmctld", "-c")
        for node in ADDRESSES:
            nodes.run("slurmd", "-N", node, node=node)
        wait_until(lambda: nodes.run("sinfo", "--noheader", "--format=%D %T") == "2 idle", 30)
        yield nodes
