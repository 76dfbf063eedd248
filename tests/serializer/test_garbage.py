import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import savedflow as sf
from savedflow.serializer.garbage import collecting_afterwards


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


@pytest.mark.parametrize("order", [1, -1], ids=["first ends first", "last ends first"])
def test_the_collector_is_off_until_the_last_thread_has_ended_its_pause(order):
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        pauses = [(thread, collecting_afterwards()) for thread in (one, other)]
        for thread, pause in pauses:
            thread.submit(pause.__enter__).result()
        enabled = [gc.isenabled()]
        for thread, pause in pauses[::order]:
            thread.submit(pause.__exit__, None, None, None).result()
            enabled.append(gc.isenabled())
    assert enabled == [False, False, True]
