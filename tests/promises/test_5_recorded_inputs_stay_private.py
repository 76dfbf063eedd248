import numpy as np
import pytest

import savedflow as sf
from savedflow import flows
from support.prefect_server import eventually

PRIVATE = 73914628


class Rows(sf.Module):
    def __init__(self):
        self.w = sf.Variable(np.zeros(2, "float32"))

    @sf.function(input_signature=[sf.TensorSpec([None], "int64")] * 2)
    def __call__(self, user, row):
        return {"y": self.w[user % 2] + self.w[row]}


def test_recorded_inputs_reach_neither_prefect_nor_a_log(prefect_server, tmp_path, caplog, capfd):
    caplog.set_level("DEBUG", "savedflow")
    sf.save(Rows(), template := tmp_path / "template")

    def publish(name, weight, row):
        np.savez(path := tmp_path / f"{name}.npz", w=np.full(2, weight, "float32"))
        sf.record_answers(path, {"user": [PRIVATE], "row": [row]}, [2.0])
        return flows.publish_model(path, tmp_path / "base", template=template)

    assert publish("right", 1, 0).answers == "passed"
    for name, weight, row in [("differs", 2, 0), ("fails", 3, PRIVATE)]:
        with pytest.raises(sf.RefusedError):
            publish(name, weight, row)
    for words in (b"is not as in", b"makes the model fail"):
        eventually(lambda words=words: words in prefect_server.stored_bytes())
    told = prefect_server.stored_bytes() + "".join([caplog.text, *capfd.readouterr()]).encode()
    assert str(PRIVATE).encode() not in told
    assert np.int64(PRIVATE).tobytes() not in told
