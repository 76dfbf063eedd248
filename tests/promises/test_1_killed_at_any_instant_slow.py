import dataclasses
import signal
import subprocess
import sys

import pytest

import savedflow as sf
from support import faults, jobs, processes, promises
from support.prefect_server import eventually

CANCELLED = """
import sys, time, prefect
from savedflow.flows import convert_model

def progress(done, total):
    if done:
        print("writing", flush=True)
        time.sleep(2)

with prefect.tags(sys.argv[3]):
    convert_model(sys.argv[1], sys.argv[2], overwrite=True, durable=False, progress=progress)
"""


@pytest.mark.parametrize("job", jobs.JOBS, ids=str)
def test_stopped_at_every_change_a_destination_is_whole_and_a_rerun_completes(
    folder, kind_of_folder, job
):
    faults.sweep(job, folder, "stop", stride=1 if kind_of_folder == "disk" else 3)


@pytest.mark.parametrize("job", [*jobs.MOVES, jobs.SyncBack()], ids=str)
def test_stopped_at_every_change_a_label_is_on_a_whole_version(tmp_path, job):
    faults.sweep(job, sf.Location(tmp_path), "stop", 1 if job in jobs.MOVES else 7)


@pytest.mark.parametrize(
    ("job", "kind", "stride"),
    [
        (jobs.REUSE, "stop", 2),
        (jobs.REUSE, "full disk", 7),
        (jobs.SyncBack(jobs.FROZEN), "stop", 9),
    ],
    ids=str,
)
def test_a_fault_while_files_are_reused_loses_nothing(tmp_path, job, kind, stride):
    faults.sweep(job, sf.Location(tmp_path), kind, stride)


@pytest.mark.parametrize("job", jobs.MOVES[1:], ids=str)
def test_a_label_moves_once_despite_a_lost_reply(tmp_path, job):
    faults.sweep(job, sf.Location(tmp_path), "lost reply")


@pytest.mark.parametrize("kind", ["full disk", "lost reply"])
@pytest.mark.parametrize("job", jobs.JOBS, ids=str)
def test_a_full_disk_or_a_lost_reply_loses_nothing(folder, job, kind):
    faults.sweep(job, folder, kind, stride=9)  # benchmarks/reliability.py takes every one


@pytest.mark.parametrize("job", [jobs.SAVES[2], jobs.SAVES[5], jobs.Publish(2, keep=1)], ids=str)
def test_sigkill_at_random_moments_loses_nothing(folder, kind_of_folder, job):
    job = dataclasses.replace(job, sizes=processes.SIZES)
    processes.kill_at_random(job, folder, 3, mounted=kind_of_folder == "mounted")


def test_cancelling_a_flow_keeps_the_old_model_and_the_finished_batches(
    tmp_path, prefect_server, tag
):
    source, root = (sf.Location(tmp_path / name / "model") for name in ("from", "to"))
    jobs.save(source, jobs.NEW, "savedmodel", promises.LARGE)
    jobs.save(root, jobs.OLD)
    command = [sys.executable, "-c", CANCELLED, source.url, root.url, tag]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.readline().startswith(b"writing")
        (run,) = prefect_server.flow_runs(tag)
        prefect_server.post(f"/flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
        process.send_signal(signal.SIGTERM)  # the rest of what a worker does to cancel
        process.communicate(timeout=120)
    eventually(lambda: prefect_server.flow_runs(tag)[0]["state_type"] in ("CANCELLED", "CRASHED"))
    assert jobs.identify(root) == jobs.OLD
    with faults.Fault().on(root) as seen:
        report = sf.convert(source, root, overwrite=True, durable=False)
    assert seen.sent() < report.bytes - (15 << 20)
    assert jobs.identify(root, promises.LARGE) == jobs.NEW
    assert not jobs.strays(root)
