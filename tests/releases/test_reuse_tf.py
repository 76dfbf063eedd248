import numpy as np

import savedflow as sf
from support.tuning import IDS, table, tune


def test_the_servers_loader_takes_reused_files_once_their_neighbours_are_gone(
    any_store, tmp_path, serving
):
    mirror = tmp_path / "mirror"
    for head in (1, 2):
        tune(head, any_store, link=True, keep=1)
        report = sf.sync(any_store, mirror, link=True)
    assert report.removed == (1,)
    for folder in [mirror / "2", *[(any_store / "2").url] * any_store.is_local]:
        found = serving.run(folder, "serving_default", {"ids": IDS})
        assert np.array_equal(found["y"], table()[IDS] + 2)
