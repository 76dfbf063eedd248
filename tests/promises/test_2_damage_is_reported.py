import pytest

import savedflow as sf
from savedflow.serializer import errors
from support import damage, jobs, models, promises


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_every_flipped_truncated_swapped_or_missing_file_is_named(folder, layout):
    caught = damage.damage_every_file(folder, layout)
    assert caught.keys() >= {"flipped", "truncated", "swapped", "missing"}


def test_saving_again_mends_damage(folder):
    promises.saving_again_mends_damage(folder)


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_damage_never_spreads_to_a_copy_or_a_version(tmp_path, layout):
    jobs.save(tmp_path / "model", 1, layout, damage.SIZES)
    models.flip(max((tmp_path / "model").rglob("*"), key=lambda path: path.stat().st_size))
    for call in (sf.convert, sf.publish):
        with pytest.raises(errors.CorruptModelError, match="is damaged"):
            call(tmp_path / "model", tmp_path / "copy")
        assert not sf.Location(tmp_path / "copy").walk()


def test_verify_names_a_damaged_record_that_load_no_longer_needs(tmp_path):
    for number in (1, 2):
        jobs.save(tmp_path, number, overwrite=True)
    models.flip(tmp_path / "_log/00000001.pb")
    with pytest.raises(errors.CorruptModelError, match=r"00000001\.pb is damaged"):
        sf.verify(tmp_path)
    sf.convert(tmp_path, tmp_path.with_name("mended"))
    assert jobs.identify(sf.Location(tmp_path.with_name("mended"))) == 2


def test_without_a_manifest_verify_says_what_it_could_not_check(tmp_path):
    source = models.foreign_model(tmp_path / "model")
    unchecked = {str(source / "saved_model.pb"), str(source / "assets/vocab.txt")}
    assert set(sf.verify(source).unchecked) == unchecked


def test_a_live_version_without_its_graph_is_not_passed_over(folder, tmp_path):
    base = folder / "base"
    for number in (1, 2):
        jobs.publish(base, number)
    (base / "2/saved_model.pb").remove()
    for call in (sf.load, sf.verify, lambda base: sf.sync(base, tmp_path / "mirror")):
        with pytest.raises(sf.SavedflowError, match=r"2/saved_model\.pb is missing"):
            call(base)
    assert sf.history(base).versions[0].status == "missing"
    sf.rollback(base, to=1)
    assert jobs.identify(base) == 1
