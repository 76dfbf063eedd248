"""The promises on S3, where a request costs more, so fewer cases run than on a disk."""

import dataclasses

import fsspec
import pytest

import savedflow as sf
from savedflow.serializer import errors
from support import damage, faults, jobs, processes, promises, servers
from support.stores import bucket

OVERWRITES = [jobs.Save("zarr", "zarr"), jobs.Save("savedmodel", "savedmodel")]


@pytest.mark.parametrize("job", jobs.JOBS, ids=str)
def test_stopped_at_any_request_a_destination_is_whole_and_a_rerun_completes(s3_store, job):
    stride = 5 if job in OVERWRITES else 19  # benchmarks/reliability.py takes every one
    faults.sweep(job, s3_store, "stop", stride)


@pytest.mark.parametrize("job", jobs.MOVES, ids=str)
def test_stopped_at_any_request_a_label_is_on_a_whole_version(s3_store, job):
    faults.sweep(job, s3_store, "stop", 19 if job.by == "publish" else 1)


def test_eight_rivals_never_leave_a_label_on_a_missing_version(s3_store):
    processes.race_labels(s3_store, 1, turns=1)


@pytest.mark.parametrize("kind", ["full disk", "lost reply"])
@pytest.mark.parametrize("job", [*OVERWRITES, jobs.Publish(1)], ids=str)
def test_a_full_disk_or_a_lost_reply_loses_nothing(s3_store, job, kind):
    faults.sweep(job, s3_store, kind, stride=19)


@pytest.mark.parametrize("job", [OVERWRITES[0], jobs.Publish(1, keep=1)], ids=str)
def test_sigkill_at_random_moments_loses_nothing(s3_store, job):
    processes.kill_at_random(dataclasses.replace(job, sizes=processes.SIZES), s3_store, 2)


def test_a_rerun_sends_only_the_unfinished_batches(s3_store):
    promises.a_rerun_sends_only_the_unfinished_batches(s3_store)


def test_a_rerun_with_changed_weights_has_only_the_new_ones(s3_store):
    promises.a_rerun_with_changed_weights_has_only_the_new_ones(s3_store)


@pytest.mark.parametrize("archived", [False, True])
def test_fine_tuning_sends_about_the_head(s3_store, archived):
    promises.fine_tuning_sends_about_the_head(s3_store, archived)


def test_eight_publishers_get_eight_whole_versions(s3_store):
    processes.race_publishers(s3_store, 1)


def test_publishers_that_retire_what_the_others_reuse_leave_whole_versions(s3_store):
    processes.race_reusers(s3_store, 1)


def test_stopped_while_it_reuses_files_a_base_is_whole_and_a_rerun_completes(s3_store):
    faults.sweep(jobs.REUSE, s3_store, "stop", 7)


def test_two_that_overwrite_one_archive_leave_one_whole_model(s3_store):
    processes.race_overwriters(s3_store, 3)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_a_reader_during_overwrites_never_gets_a_mix(s3_store, layout):
    processes.race_reader(s3_store, 3, layout)


def test_retention_racing_rollback_never_empties_a_base(s3_store):
    processes.race_retention(s3_store, 2)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_every_flipped_truncated_swapped_or_missing_file_is_named(s3_store, layout):
    damage.damage_every_file(s3_store, layout, flips=1)


def test_saving_again_mends_damage(s3_store):
    promises.saving_again_mends_damage(s3_store)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_opening_a_model_touches_nothing_outside_it(s3_store, monkeypatch, layout):
    root, asked = s3_store / "model", []
    jobs.save(root, 1, layout)
    driver = fsspec.get_filesystem_class("s3")

    async def request(fs, method, *args, call=driver._call_s3, **kwargs):
        asked.append(f"s3://{kwargs['Bucket']}/{kwargs.get('Key') or kwargs['Prefix']}")
        return await call(fs, method, *args, **kwargs)

    with monkeypatch.context() as patch, faults.Fault().on(s3_store) as seen:
        patch.setattr(driver, "_call_s3", request)
        for call in (sf.load, sf.inspect, sf.verify):
            call(root)
    assert asked
    assert all(f"{url}/".startswith(f"{root.url}/") for url in asked)
    assert seen.changes == []


def test_we_delete_only_what_we_wrote(s3_store):
    promises.we_delete_only_what_we_wrote(s3_store)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_clean_removes_idle_leftovers_and_their_writer_fails(s3_store, layout):
    promises.clean_removes_idle_leftovers_and_their_writer_fails(s3_store, layout)


def test_credentials_differ_between_stores_and_reach_no_file_or_error(s3_store):
    """The second server has the same bucket and path, so a copy on either server would show."""
    secret = "another-secret-value"
    options = servers.start_s3("another-access-key", secret)
    fsspec.filesystem("s3", **options).call_s3("create_bucket", Bucket=bucket("s3").name)
    other = sf.Location(s3_store.url, options)
    jobs.save(s3_store / "model", 1)
    sf.convert(s3_store / "model", other / "model", layout="savedmodel")
    sf.publish(other / "model", s3_store / "base", archive=other / "archive")
    places = [other / "model", s3_store / "model", s3_store / "base", other / "archive"]
    assert [jobs.identify(place) for place in places] == [1] * 4
    stored = b"".join(data for top in (s3_store, other) for data in damage.read_all(top).values())
    assert not [text for text in (secret, servers.SECRET, "access-key") if text.encode() in stored]
    if servers.uses_minio():  # moto takes any credentials
        wrong = sf.Location(other.url, {**options, "secret": servers.SECRET})
        with pytest.raises(errors.AccessDeniedError) as refusal:
            sf.convert(s3_store / "model", wrong / "denied")
        assert servers.SECRET not in str(refusal.value)


def test_only_our_own_remains_go_from_a_discarded_number(s3_store):
    promises.only_our_own_remains_go_from_a_discarded_number(s3_store)
