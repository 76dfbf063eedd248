"""A model's whole life, which must go the same on every store and system."""

import savedflow as sf
from support.versions import Scorer, children, publish, score


def check_cycle(store, mirror):
    model, base = store / "model", store / "base"
    for value, layout in enumerate(["zarr", "zarr", "savedmodel", "savedmodel", "zarr"]):
        sf.save(Scorer(value), model, layout=layout, overwrite=True)
        assert score(model) == value
    assert len(children(model)) == 1
    for value in range(1, 6):
        assert sf.publish(Scorer(value), base, keep=4).version == value
    sf.sync(base, mirror)
    assert children(base) == ["2", "3", "4", "5"]
    for live in (4, 3, 2):
        report = sf.rollback(base)
        assert (report.live, report.withdrawn, score(base)) == (live, (live + 1,), live)
        assert children(base)[-1] == str(live)
    assert publish(6, base).version == 6
    report = sf.sync(base, mirror)
    assert (report.added, report.removed, score(mirror)) == ((6,), (3, 4, 5), 6)
    assert (children(store), children(base)) == (["base", "model"], ["2", "6"])
