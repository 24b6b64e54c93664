"""A real Slurm of two nodes with fake GPUs, on loopback in a network namespace of its own."""

import os
import shutil
import stat
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("slurmctld", "slurmd", "sbatch", "munged", "mungekey", "ip", "unshare", "nsenter")
NODES, GPUS = ("one", "two"), 8
# Two nodes on one machine would give their shared memory the same names.
OPEN_MPI = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
TmpFS={home}/tmp-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
GresTypes=gpu
NodeName=DEFAULT CPUs=64 RealMemory=8000 Gres=gpu:{gpus}
NodeName=one NodeHostname=one NodeAddr=127.0.0.1 Port=7001
NodeName=two NodeHostname=two NodeAddr=127.0.0.1 Port=7002
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=spare Nodes=one PriorityTier=0 GraceTime=60 PreemptMode=REQUEUE
"""


def obstacle():
    """Why no cluster can be started here, if none can."""
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        return f"Slurm cannot start without {', '.join(missing)}"
    if os.geteuid() or subprocess.run(["unshare", "--net", "true"]).returncode:
        return "starting Slurm takes root, and a network namespace"
    return None


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.3)


@contextmanager
def cluster():
    """Yields a function that runs a client command and returns its output."""
    with ExitStack() as stack:
        # munged wants a folder that all may enter, and a short path for its socket.
        home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        home.chmod(0o755)
        _configure(home)
        environment = {k: v for k, v in os.environ.items() if not k.startswith(("SLURM", "SBATCH"))}
        environment |= {"SLURM_CONF": str(home / "slurm.conf"), **OPEN_MPI}

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, env=environment, **options))
            stack.callback(process.terminate)
            return process

        network = "ip link set lo up && ip addr add 127.0.0.2/8 dev lo && echo && exec sleep 900"
        holder = start("unshare", "--net", "sh", "-c", network, stdout=subprocess.PIPE)
        assert holder.stdout.readline()
        inside = "nsenter", "--net", "--target", str(holder.pid)

        def client(*command, cwd=None, **variables):
            words, env = [*inside, *map(str, command)], {**environment, **variables}
            return subprocess.check_output(words, cwd=cwd, env=env, text=True, timeout=60).strip()

        client("mungekey", "--create", f"--keyfile={home}/munge.key")
        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start(*inside, "munged", "--foreground", f"--socket={home}/munge.socket", *files)
        wait_for((home / "munge.socket").exists, "munged")
        start(*inside, "slurmctld", "-D")
        for node in NODES:
            start(*inside, "slurmd", "-D", "-N", node)
        wait_for(lambda: client("sinfo", "-h", "-o", "%T %D") == "idle 2", "the nodes")
        try:
            yield client
        finally:
            client("scancel", "--user=root", "--signal=KILL")
            wait_for(lambda: not client("squeue", "-h"), "the jobs to end")


def _configure(home):
    # MPICH names its shared memory by the job's number, and a killed job leaves it behind.
    first_job = f"FirstJobId={int(time.time()) % 60_000_000 + 1}\n"
    (home / "slurm.conf").write_text(first_job + CONF.format(home=home, gpus=GPUS))
    (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu[0-{GPUS - 1}]\n")
    for node in NODES:
        (home / f"tmp-{node}").mkdir()
    for number in range(GPUS):
        os.mknod(home / f"gpu{number}", stat.S_IFCHR | 0o666, os.makedev(1, 3))
