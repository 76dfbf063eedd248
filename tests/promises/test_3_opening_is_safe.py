import contextlib
import os
import sys
import tempfile

import pytest

import savedflow as sf
from savedflow.protos.saved_model_pb2 import SavedModel
from savedflow.serializer import errors
from savedflow.serializer.dtypes import DType
from support import jobs, models

_PATH_EVENTS = {"open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rename"}
_CODE_EVENTS = ("subprocess.", "os.system", "os.exec", "os.posix_spawn", "socket.", "pickle.")
_listeners = []
sys.addaudithook(lambda event, args: [listen(event, args) for listen in _listeners])


def open_every_way(root):
    """Gives the paths touched, the code started, and what ``load`` gave or raised."""
    paths, code = set(), []

    def listen(event, args):
        if event in _PATH_EVENTS and isinstance(args[0], str) and os.path.isabs(args[0]):
            paths.add(args[0])
        elif event.startswith(_CODE_EVENTS):
            code.append(event)

    _listeners.append(listen)
    try:
        for call in (sf.inspect, sf.verify, sf.read_variables):
            with contextlib.suppress(sf.SavedflowError):
                call(root)
        return paths, code, sf.load(root)
    except sf.SavedflowError as error:
        return paths, code, error
    finally:
        _listeners.remove(listen)


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret.txt").write_text("private")
    return tmp_path / "secret.txt"


@pytest.mark.parametrize("layout", jobs.LAYOUTS)
def test_opening_touches_only_the_model_and_a_folder_of_our_own(folder, layout):
    root = folder / "model"
    jobs.save(root, 1, layout)
    open_every_way(root)  # Python reads its own modules once
    before = models.tree(folder.url)
    paths, code, loaded = open_every_way(root)
    assert loaded([1.0])["y"].tolist() == [2]
    assert paths
    own = (root.url, f"{tempfile.gettempdir()}/savedflow-")
    assert ([path for path in paths if not path.startswith(own)], code) == ([], [])
    assert models.tree(folder.url) == before


@pytest.mark.parametrize("op", ["ReadFile", "WriteFile", "PyFunc", "EagerPyFunc"])
def test_an_initializer_reaches_no_file_and_no_python(tmp_path, secret, op):
    message = SavedModel(saved_model_schema_version=1)
    meta = message.meta_graphs.add(meta_info_def={"tags": ["serve"]})
    path, text = meta.graph_def.node.add(name="path", op="Const"), DType.string.value
    path.attr["dtype"].type = path.attr["value"].tensor.dtype = text
    path.attr["value"].tensor.string_val.append(bytes(secret))
    node = meta.graph_def.node.add(name="init", op=op, input=["path"] * (1 + (op == "WriteFile")))
    if "PyFunc" in op:
        node.attr["token"].s = b"os.remove"
        node.attr["Tin"].list.type.append(text)
        node.attr["Tout"].list.SetInParent()
    meta.collection_def["saved_model_main_op"].node_list.value.append("init")
    (tmp_path / "model").mkdir()
    (tmp_path / "model/saved_model.pb").write_bytes(message.SerializeToString())
    paths, code, outcome = open_every_way(tmp_path / "model")
    if op == "ReadFile":  # the others have no kernel, so such an initializer never runs
        assert "a model may read no other file" in str(outcome)
    assert (str(secret) in paths, code, secret.read_text()) == (False, [], "private")


@pytest.mark.parametrize("way", ["relative name", "absolute name", "link", "linked folder"])
def test_an_asset_never_leads_outside(tmp_path, secret, way):
    root = models.foreign_model(tmp_path / "model")
    name = {"relative name": "../../secret.txt", "absolute name": str(secret)}.get(way, secret.name)
    if way == "link":
        (root / "assets" / name).symlink_to(secret)
    elif way == "linked folder":
        (root / "assets/up").symlink_to(tmp_path)
        name = f"up/{name}"
    (root / "saved_model.pb").write_bytes(models.graph_bytes([name]))
    paths, _, outcome = open_every_way(root)
    assert isinstance(outcome, errors.CorruptModelError), outcome
    assert str(root / "assets/up") not in paths
    assert str(secret) not in map(os.path.realpath, paths)


def test_links_that_multiply_at_each_level_are_refused(tmp_path):
    root = models.foreign_model(tmp_path / "model")
    for level in range(30):
        (root / f"d{level}").mkdir()
        for name in "ab":
            (root / f"d{level}" / name).symlink_to(f"../d{level + 1}")
    with pytest.raises(errors.UnsupportedError, match="ways to it"):
        sf.inspect(root)


def test_a_name_in_a_model_is_never_imported(tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    jobs.save(tmp_path / "model", 1, "savedmodel")
    (tmp_path / "model/assets.extra/savedflow_manifest.pb").unlink()
    graph = tmp_path / "model/saved_model.pb"
    message = SavedModel.FromString(graph.read_bytes())
    message.meta_graphs[0].object_graph_def.nodes[0].user_object.identifier = "planted.Model"
    graph.write_bytes(message.SerializeToString())
    assert sf.load(tmp_path / "model")([1.0])["y"].tolist() == [2]
    assert "planted" not in sys.modules
