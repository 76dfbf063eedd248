import pytest

import savedflow as sf
from support import jobs, processes


def test_eight_publishers_get_eight_whole_versions(tmp_path):
    processes.race_publishers(sf.Location(tmp_path), 2)


def test_publishers_that_retire_what_the_others_reuse_leave_whole_versions(tmp_path):
    processes.race_reusers(sf.Location(tmp_path), 3)


def test_two_that_overwrite_one_archive_leave_one_whole_model(tmp_path):
    processes.race_overwriters(sf.Location(tmp_path), 20)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_a_reader_during_overwrites_never_gets_a_mix(folder, kind_of_folder, layout):
    processes.race_reader(folder, 15, layout, mounted=kind_of_folder == "mounted")


def test_retention_racing_rollback_never_empties_a_base(tmp_path):
    processes.race_retention(sf.Location(tmp_path), 10)


def test_eight_rivals_never_leave_a_label_on_a_missing_version(tmp_path):
    processes.race_labels(sf.Location(tmp_path), 1)
