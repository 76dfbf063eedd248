import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import savedflow as sf
from savedflow.serializer.storage.location import Location
from support import models

SMALL = np.arange(7 * 3 * 2).reshape(7, 3, 2)
LARGE = np.arange(5_000_000, dtype="float32").reshape(-1, 50)


@pytest.fixture(scope="module", params=["zarr", "savedmodel", "foreign"])
def folder(request, tmp_path_factory):
    place, values = tmp_path_factory.mktemp("lazy") / "m", {"small": SMALL, "large": LARGE}
    values |= {"step": np.array(7), "words": np.array([b"a", b"bc"], object)}
    if request.param == "foreign":
        return models.foreign_model(place, values)
    models.store_model(place, values, layout=request.param)
    return place


ROWS = hnp.arrays("int8", hnp.array_shapes(min_dims=0, min_side=0), elements=st.integers(-7, 6))


@given(
    hnp.basic_indices(SMALL.shape, allow_newaxis=True)
    | hnp.integer_array_indices(SMALL.shape)
    | ROWS
    | st.tuples(ROWS, st.slices(3), st.integers(-2, 1))
    | st.tuples(st.slices(7), st.just([2, 0]), st.just([1, 1]))
    | st.lists(st.integers(-7, 6))
    | st.lists(st.booleans(), min_size=7, max_size=7)
    | st.booleans()
)
def test_indexing_is_numpys(folder, index):
    np.testing.assert_array_equal(
        sf.read_variables(folder)["small"][index], SMALL[index], strict=True
    )


@pytest.mark.parametrize("index", [slice(49_990, 60_000), [99_999, 3, 3, 52_429], (-1, 4)], ids=str)
def test_rows_across_chunks(folder, index):
    np.testing.assert_array_equal(sf.read_variables(folder)["large"][index], LARGE[index])


def test_scalars_strings_and_bad_indices(folder):
    variables = sf.read_variables(folder)
    assert (variables["step"][()], variables["words"][1]) == (7, b"bc")
    assert (variables["large"].shape, variables["large"].dtype) == (LARGE.shape, LARGE.dtype)
    with pytest.raises(IndexError, match="'small' has 7 rows"):
        variables["small"][7]


def test_a_few_rows_of_ours_cost_one_block(tmp_path, monkeypatch):
    models.store_model(tmp_path / "m", {"large": LARGE})
    large, sizes, read_into = sf.read_variables(tmp_path / "m")["large"], [], Location.read_into
    monkeypatch.setattr(
        Location, "read_into", lambda *args: sizes.append(len(args[2])) or read_into(*args)
    )
    np.testing.assert_array_equal(large[1000:1010], LARGE[1000:1010])
    assert sizes == [2**20]


def test_a_few_rows_of_a_foreign_checkpoint_are_verified(tmp_path):
    model = models.foreign_model(tmp_path / "m", {"large": LARGE})
    models.flip(model / "variables/variables.data-00000-of-00001", 0)
    with pytest.raises(sf.SavedflowError, match="data-00000-of-00001 is damaged"):
        sf.read_variables(model)["large"][0]
