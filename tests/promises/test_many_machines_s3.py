import shutil
import signal
import socket
import subprocess
import sys

import dask
import distributed
import pytest
from prefect import settings

import savedflow as sf
from savedflow import flows
from savedflow.flows import cluster as on_dask
from savedflow.serializer import errors
from savedflow.serializer.formats import names
from support import damage, jobs, servers
from support.command import savedflow
from support.models import flip
from support.prefect_server import eventually

SIZES = (4 << 20,) * 6


class Cluster:
    """A scheduler in this process, and two workers in processes of their own."""

    def __init__(self, local):
        self.scheduler, self.address = local.scheduler, local.scheduler_address
        command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--no-nanny"]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0", "--name"]
        self.workers = {
            name: subprocess.Popen([*command, name], stderr=subprocess.DEVNULL) for name in "ab"
        }

    def kill_a_busy_worker(self):
        busy = [worker.name for worker in self.scheduler.workers.values() if worker.processing]
        self.workers[busy[0]].kill()


@pytest.fixture(scope="module")
def cluster():
    silent = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=silent
    ) as local:
        started = Cluster(local)
        try:
            eventually(lambda: len(local.scheduler.workers) == 2)
            yield started
        finally:
            for worker in started.workers.values():
                worker.kill()
                worker.wait()


@pytest.fixture
def traffic(monkeypatch):
    """Each message that the scheduler or the flow receives."""
    messages, receive = [], distributed.comm.tcp.from_frames

    def counting(frames, *args, **kwargs):
        messages.append(b"".join(frames))
        return receive(frames, *args, **kwargs)

    monkeypatch.setattr(distributed.comm.tcp, "from_frames", counting)
    return messages


def test_a_conversion_survives_a_killed_worker_and_gives_the_same_bytes(
    cluster, s3_store, prefect_server, tag, traffic
):
    source, reported = s3_store / "source", []
    jobs.save(source, 1, "zarr", SIZES)

    def progress(done, total):
        if not reported:
            cluster.kill_a_busy_worker()
        reported.append(done / total)

    options = {"layout": "savedmodel", "dask": cluster.address, "progress": progress}
    flows.convert_model(source, s3_store / "cluster", **options)
    sf.convert(source, s3_store / "local", layout="savedmodel")
    assert len(cluster.scheduler.workers) == 1
    assert reported[-1] == 1
    assert 0 < sum(map(len, traffic)) < 2 << 20
    on_cluster, local = (damage.read_all(s3_store / name) for name in ("cluster", "local"))
    for files in (on_cluster, local):
        del files[names.SAVED_MODEL_MANIFEST]  # it has the time and the run's id
    assert on_cluster == local
    assert sf.verify(s3_store / "cluster").digest == sf.verify(source).digest
    assert not [run for run in prefect_server.task_runs(tag) if run["state_type"] != "COMPLETED"]
    assert servers.SECRET.encode() not in prefect_server.stored_bytes()


def test_the_command_publishes_and_archives_on_the_cluster(cluster, tmp_path, tag, traffic):
    jobs.save(tmp_path / "source", 1, "savedmodel", SIZES[:1])
    where = ["--archive", tmp_path / "archive", "--dask", cluster.address]
    with settings.temporary_settings({settings.PREFECT_SERVER_DATABASE_PASSWORD: "hunter22"}):
        savedflow("publish", tmp_path / "source", tmp_path / "base", *where)
    assert 0 < sum(map(len, traffic)) < 1 << 20
    assert not [message for message in traffic if b"hunter22" in message]
    for name in ("base", "archive"):
        assert jobs.identify(sf.Location(tmp_path / name), SIZES[:1]) == 1


def test_damage_that_a_worker_finds_fails_the_flow_and_leaves_nothing(cluster, tmp_path, tag):
    jobs.save(tmp_path / "source", 1, "zarr", SIZES[:3])
    flip(min(tmp_path.glob("source/*/variables.zarr/v*/c.0")))
    with pytest.raises(errors.CorruptModelError, match=r"c\.0 is damaged"):
        flows.convert_model(tmp_path / "source", tmp_path / "copy", dask=cluster.address)
    assert not (tmp_path / "copy").exists()


def test_live_models_and_private_storage_stay_on_threads(cluster, tmp_path, tag, traffic):
    memory = sf.Location(f"memory://{tag}")
    flows.publish_model(jobs.Numbered(1), tmp_path, dask=cluster.address)
    flows.convert_model(tmp_path, memory, dask=cluster.address)
    assert sf.load(memory)([1.0])["y"].tolist() == [2]
    assert sum(map(len, traffic)) < 1 << 20
    assert not cluster.scheduler.tasks
    memory.remove_tree()


def test_a_path_that_workers_do_not_share_is_refused(cluster, tmp_path, tag, monkeypatch):
    jobs.save(tmp_path / "source", 1)
    run = distributed.Client.run

    def elsewhere(client, *arguments):
        (staged,) = (tmp_path / "copy").iterdir()
        shutil.rmtree(staged)  # as a worker with a disk of its own would find it
        return run(client, *arguments)

    monkeypatch.setattr(distributed.Client, "run", elsewhere)
    with pytest.raises(errors.InvalidArgumentError, match="A worker cannot see"):
        flows.convert_model(tmp_path / "source", tmp_path / "copy", dask=cluster.address)


def test_an_absent_cluster_and_direct_are_refused(tmp_path, tag):
    jobs.save(tmp_path / "source", 1)
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        unused.bind(("127.0.0.1", 0))
        command = ["convert", tmp_path / "source", tmp_path / "copy", "--dask"]
        command += [f"tcp://127.0.0.1:{unused.getsockname()[1]}"]
        assert "cannot be reached" in savedflow(*command, status=1).err
        assert "leave out --direct" in savedflow(*command, "--direct", status=1).err


@pytest.fixture
def empty():
    silent = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=silent
    ) as local:
        yield local


def test_a_run_gives_up_on_a_cluster_without_workers(empty, tmp_path, tag, monkeypatch):
    jobs.save(tmp_path / "source", 1)
    monkeypatch.setattr(on_dask, "_SECONDS_FOR_A_WORKER", 0)
    monkeypatch.setattr(on_dask, "_SECONDS_TO_STOP", None)  # waiting for its tasks would never end
    with pytest.raises(errors.ServerError, match="has had no workers for 0 seconds"):
        flows.convert_model(tmp_path / "source", tmp_path / "copy", dask=empty.scheduler_address)
    with pytest.raises(errors.UnfinishedModelError):
        sf.verify(tmp_path / "copy")


def test_a_command_says_that_it_waits_for_workers_and_obeys_sigterm(empty, tmp_path, tag):
    jobs.save(tmp_path / "source", 1)
    command = [sys.executable, "-m", "savedflow", "convert", tmp_path / "source", tmp_path / "copy"]
    command += ["--dask", empty.scheduler_address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        try:
            assert any("has no workers. Waiting up to 300 seconds" in line for line in run.stderr)
            run.terminate()
            assert run.wait(on_dask._SECONDS_TO_STOP / 2) == -signal.SIGTERM
        finally:
            run.kill()
    with pytest.raises(errors.UnfinishedModelError):
        sf.verify(tmp_path / "copy")
