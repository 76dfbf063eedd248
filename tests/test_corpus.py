import importlib.util

import pytest

from support.corpus import check_corpus


@pytest.mark.parametrize("check", ["tensors", "roundtrip"])
def test_every_case_passes_without_tensorflow(shared, check):
    done = check_corpus(shared, check)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_call_gives_tensorflows_answers_without_tensorflow(shared):
    done = check_corpus(shared, "calls")
    if importlib.util.find_spec("simplejpeg"):
        assert done.returncode == 0, done.stdout + done.stderr
    else:  # one model decodes JPEG, and must say what to install
        failure, _summary = done.stdout.splitlines()
        assert failure.startswith("sts-image-cnn")
        assert "'images' extra" in failure


def test_a_misdeclared_input_and_a_loop_over_a_dataset_run_without_tensorflow(shared):
    done = check_corpus(shared, "calls", shared / "faults/models")
    if importlib.util.find_spec("simplejpeg"):
        assert "2 of 2" in done.stdout, done.stdout + done.stderr
    else:  # the one with the dataset decodes an image first
        assert "1 of 2 cases mtcnn-serving" in done.stdout
        assert "'images' extra" in done.stdout
