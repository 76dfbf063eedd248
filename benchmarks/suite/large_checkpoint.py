"""Filling an ONNX template from a PyTorch checkpoint of many GiB, whose memory is the point."""

import shutil
import sys
from functools import partial
from pathlib import Path

from suite.measuring import Result, Settings, Trial, apart, execute, race

_SIZE, _WIDTH, _LAYERS = 4 << 30, 1024, 32
_CONVERT = """
import sys, savedflow as sf
sf.convert(*sys.argv[1:3], template=sys.argv[3], layout="onnx", durable=False)
"""


def convert(settings: Settings) -> dict[str, Result]:
    folder = settings.scratch
    expected = apart(_write, folder, settings.size(_SIZE))
    return race({"savedflow": partial(_converting, folder)}, 1, expected, warm_up=False)


def _write(folder: Path, size: int) -> dict[str, list[float]]:
    """One tensor is half of it, and one is stored transposed. Gives the last row of each."""
    import onnx
    import torch
    from onnx import helper

    from savedflow.serializer.formats.onnx.templates import TemplateRecord, write_record

    (folder / "template").mkdir()
    for name in ("template/model.onnx.data", "values"):
        with (folder / name).open("wb") as file:
            file.truncate(size)
    values = torch.from_file(str(folder / "values"), shared=True, size=size // 4).view(
        2, -1, _WIDTH
    )
    state = {f"w{n}": part for n, part in enumerate([values[0], *values[1].chunk(_LAYERS)])}
    state["w1"] = state["w1"].view(_WIDTH, -1).T
    real, whole = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
    graph = helper.make_graph(
        [], "lookup", [helper.make_tensor_value_info("ids", whole, ["n"])], []
    )
    for name, value in state.items():
        value[-1] = torch.rand(_WIDTH)
        graph.node.append(helper.make_node("Gather", [name, "ids"], [f"{name}_rows"]))
        graph.output.append(helper.make_tensor_value_info(f"{name}_rows", real, ["n", _WIDTH]))
        stored = graph.initializer.add(name=name, dims=value.shape, data_type=real)
        stored.data_location = stored.EXTERNAL
        place = {"offset": 4 * value.storage_offset(), "length": value.nbytes}
        for key, text in {"location": "model.onnx.data", **place}.items():
            stored.external_data.add(key=key, value=str(text))
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=10)
    write_record(model, TemplateRecord(weights={name: [name] for name in state}))
    (folder / "template/model.onnx").write_bytes(model.SerializeToString())
    torch.save({"model": state}, folder / "checkpoint.pt")
    return {name: value[-1].tolist() for name, value in state.items()}


def _converting(folder: Path) -> Trial:
    from savedflow import read_variables

    places = [folder / name for name in ("checkpoint.pt", "filled", "template")]
    return Trial(
        partial(execute, sys.executable, "-c", _CONVERT, *places),
        lambda _: {name: value[-1].tolist() for name, value in read_variables(places[1]).items()},
        partial(shutil.rmtree, places[1]),
    )
