"""The files in deploy/, as they are, on a real Slurm and Open MPI."""

import importlib.util
import json
import re
import shlex
import shutil
import sys
import time
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
import zarr
from dask.system import CPU_COUNT
from helpers import labels_in, make_blobs, recovered, require, wait_until
from numpy.testing import assert_array_equal
from slurm import ADDRESSES, two_nodes

import daskcluster as dc
from daskcluster.cli import commands
from daskcluster.io.output_path import OutputPath
from daskcluster.io.stores.claims import claimed

DEPLOY = Path(__file__).parents[2] / "deploy"
ROWS = np.random.default_rng(0).random((100_000, 8))
JOB = shlex.split("kmeans rows.zarr --k 20 --init random --tol 0 --max-iter 120 --out run.zarr")


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with two_nodes(tmp_path_factory.mktemp("slurm")) as started:
        yield started


@pytest.fixture(scope="module")
def expected():
    return dc.KMeans(20, init="random", tol=0, max_iter=120, random_state=0).fit_predict(ROWS)


@pytest.fixture(autouse=True)
def _in_a_new_folder(here):
    zarr.create_array("rows.zarr", data=ROWS, chunks=(10_000, 8))


def output_busy():
    """Keep a job from finishing, by claiming its output."""
    return claimed(OutputPath.of(".run.zarr.partial"), "run.zarr")


def log_of(job):
    log = Path(f"slurm-{job}.out")
    return log.read_text() if log.exists() else ""


def await_log(nodes, job, text):
    wait_until(lambda: text in log_of(job) or nodes.state(job) in ("FAILED", "COMPLETED"))
    assert text in log_of(job), log_of(job)


def await_success(nodes, job):
    wait_until(lambda: nodes.state(job) in ("FAILED", "COMPLETED"))
    assert nodes.state(job) == "COMPLETED", log_of(job)
    assert not re.search("Traceback|PRIVATE KEY", log_of(job)), log_of(job)


def assert_only_tls_beyond_loopback(nodes):
    """Every other port hangs up on a client without a certificate, and on plain HTTP."""
    probe = """if True:
        import socket, ssl, sys
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        for port in sys.argv[2:]:
            connection = context.wrap_socket(socket.create_connection((sys.argv[1], port), 20))
            try:
                assert connection.recv(1) == b"", port  # Dask greets those that it lets in
            except (ssl.SSLError, ConnectionError):
                pass
    """
    n_ports = 0
    for node, other in [("n1", "n2"), ("n2", "n1")]:
        ports = [port for address, port in nodes.listening(node) if address != "127.0.0.1"]
        nodes.run(sys.executable, "-c", probe, ADDRESSES[node], *ports, node=other)
        n_ports += len(ports)
    assert n_ports >= 5  # the scheduler, and two workers with their nannies


def test_an_allocation_saves_on_a_signal_and_carries_on_when_requeued(nodes, expected):
    with output_busy():
        job = nodes.run("sbatch", "--parsable", DEPLOY / "slurm-allocation.sh", *JOB)
        await_log(nodes, job, "iteration 3:")
        assert re.search(r"scheduler at tls://192.0.2.1.*started 2 workers", log_of(job), re.S)
        assert nodes.listening("n2")
        assert_only_tls_beyond_loopback(nodes)
        nodes.run("scancel", "--batch", "--signal=USR1", job)
        wait_until(lambda: nodes.state(job) == "PENDING")
    time.sleep(3)  # Slurm refuses a start in the second that it revoked the last one
    nodes.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    await_success(nodes, job)
    iterations = list(map(int, re.findall(r"iteration (\d+):", log_of(job))))
    assert iterations == sorted(set(iterations))  # none is repeated
    assert "carrying on" in log_of(job)
    assert_array_equal(labels_in("run.zarr"), expected)


def test_one_node_keeps_to_its_cpus_and_memory(nodes):
    granted = "--nodes=1", "--cpus-per-task=1", "--mem=1500M"
    script = DEPLOY / "slurm-allocation.sh"
    job = nodes.run("sbatch", "--parsable", *granted, script, *JOB, "--dry-run", "--json")
    await_success(nodes, job)
    plan = json.loads(log_of(job).splitlines()[-1])
    assert (plan["n_threads"], plan["memory"]) == (1, 1500 * 2**20)


def test_requeueing_one_task_of_an_array_leaves_the_others(nodes):
    with output_busy():
        granted = "--array=0-1", "--nodes=1", "--cpus-per-task=1", "--output=slurm-%A_%a.out"
        array = nodes.run("sbatch", "--parsable", *granted, DEPLOY / "slurm-allocation.sh", *JOB)
        other = f"{array}_0"
        last = f"{array}_1"
        for task in (other, last):
            await_log(nodes, task, "waiting for another job")
        assert nodes.run("squeue", "--noheader", "--format=%A", "--jobs", last) == array
        nodes.run("scancel", "--batch", "--signal=USR1", last)
        wait_until(lambda: nodes.state(last) == "PENDING")
        assert nodes.state(other) == "RUNNING"
        nodes.run("scancel", last)
    await_success(nodes, other)


@pytest.mark.parametrize(
    ("granted", "from_step"),
    [("--ntasks-per-node=2 -c1", False), ("--exclusive -c1", False), ("-c2", True)],
)
def test_an_allocation_is_used_whole(nodes, granted, from_step):
    step = ["srun", "--ntasks=1", "--cpus-per-task=1", "--mem=100M"] * from_step
    submit = ["sbatch", "--parsable", *granted.split(), DEPLOY / "slurm-allocation.sh"]
    job = nodes.run(*step, *submit, *JOB)
    await_success(nodes, job)
    n_threads = 2 * min(CPU_COUNT, 4 if "exclusive" in granted else 2)
    assert f"started 2 workers with {n_threads} threads" in log_of(job)


def test_each_task_of_a_step_keeps_to_its_own_cpus(nodes):
    step = "srun", "--nodes=2", "--ntasks-per-node=2", "--cpus-per-task=1", "--mem=2G"
    plans = nodes.run(*step, "daskcluster", *JOB, "--dry-run", "--json").splitlines()
    assert [json.loads(plan)["n_threads"] for plan in plans] == [1] * 4


def test_workers_from_the_queue(nodes, expected):
    own = Path("own.py").absolute()
    own.write_text(f"open('{own}.ran', 'w').close()")
    configured = {"DASK_DISTRIBUTED__WORKER__PRELOAD": str([str(own)])}
    with output_busy():
        job = nodes.run("sbatch", "--parsable", DEPLOY / "slurm-jobqueue.sh", *JOB, env=configured)
        await_log(nodes, job, "started 2 workers")
        assert Path("own.py.ran").exists()  # our preload does not displace the user's
        assert_only_tls_beyond_loopback(nodes)
    await_success(nodes, job)
    assert_array_equal(labels_in("run.zarr"), expected)
    wait_until(lambda: "dask-worker" not in nodes.run("squeue", "--format=%j"))
    assert not list(Path().glob(".daskcluster-keys-*"))


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("queue=absent", 1, "invalid partition"),
        ('job_extra_directives=["--hold"]', 2, "No worker joined"),
    ],
)
def test_workers_that_never_come(nodes, option, status, message):
    workers = (
        f"--cluster slurm --threads 1 --memory-limit 1GB --wait 1 -q --cluster-option {option}"
    )
    done = nodes.run("daskcluster", *JOB, *workers.split(), check=False)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert message in done.stderr
    wait_until(lambda: "dask-worker" not in nodes.run("squeue", "--format=%j"))


def test_the_mpi_launch(nodes, expected):
    require("mpirun")
    settings = {
        "OMPI_ALLOW_RUN_AS_ROOT": "1",
        "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
        "OMPI_MCA_btl": "self,vader",
    }
    done = nodes.run(DEPLOY / "mpi.sh", *JOB, "--json", env=settings, check=False)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert re.search(r"scheduler at tls://.*started 2 workers", done.stderr, re.S)
    assert json.loads(done.stdout)["n_clusters"] == 20
    assert_array_equal(labels_in("run.zarr"), expected)


def test_the_scheduled_run(nodes, tmp_path):
    (tmp_path / "segments").mkdir()
    (tmp_path / "daskcluster").symlink_to(DEPLOY.parent)
    shutil.copy(DEPLOY / "nightly.toml", tmp_path / "segments")
    rows, groups = make_blobs()
    zarr.create_array(tmp_path / "segments/rows.zarr", data=rows)
    command = (DEPLOY / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[-1]
    for _ in range(2):
        result = json.loads(nodes.run("sh", "-c", command, env={"HOME": str(tmp_path)}))
        assert recovered(labels_in(tmp_path / "segments" / result["out"]), groups)


def strict(schema):
    """Refuse misspelt keys, as Kubernetes would not, and know its int-or-string."""
    if not isinstance(schema, dict):
        return schema
    if schema.get("x-kubernetes-int-or-string") or schema.get("format") == "int-or-string":
        return {"type": ["integer", "string"]}
    closed = {"additionalProperties": False} if "properties" in schema else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def test_the_kubernetes_manifest_fits_the_operator_and_the_command_line():
    operator = Path(importlib.util.find_spec("dask_kubernetes").origin).parent
    definition = next(operator.glob("**/crds/daskjob.yaml")).read_text()
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    schema = yaml.load(definition, loader)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    validator = jsonschema.Draft7Validator(strict(schema["properties"]["spec"]))
    spec = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())["spec"]
    validator.validate(spec)
    _, name, *arguments = spec["job"]["spec"]["containers"][0]["args"]
    commands.commands[name].make_context(name, arguments)
    spec["cluster"]["spec"]["worker"]["replcas"] = 2
    assert not validator.is_valid(spec)
