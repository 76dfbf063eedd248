import gc

import pytest

import savedflow as sf


@pytest.mark.parametrize("enabled", [True, False])
def test_saving_and_loading_leave_the_collector_as_it_was(enabled, tmp_path):
    model = sf.Module()
    model.w = sf.Variable(1.0)
    gc.enable() if enabled else gc.disable()
    try:
        sf.save(model, tmp_path / "model", layout="savedmodel")
        assert sf.load(tmp_path / "model").w.numpy() == 1
        with pytest.raises(sf.SavedflowError):
            sf.load(tmp_path / "absent")
        assert gc.isenabled() == enabled
    finally:
        gc.enable()
