import re
from pathlib import Path

from google.protobuf import text_format

from savedflow import protos
from savedflow.protos import saved_model_pb2, serving_pb2

FOLDER = Path(protos.__file__).parent


def test_unknown_fields_survive_a_rewrite():
    future = b"\xba\x3e\x06future"  # field 999
    model = saved_model_pb2.SavedModel()
    model.meta_graphs.add().graph_def.node.add(name="old").MergeFromString(future)
    edited = saved_model_pb2.SavedModel.FromString(model.SerializeToString())
    edited.meta_graphs[0].graph_def.node[0].name = "new"
    assert edited.SerializeToString().endswith(b"new" + future)


def test_a_real_text_format_model_parses_whole(corpus):
    text = (corpus / "half-plus-two-pbtxt/model/saved_model.pbtxt").read_text()
    model = text_format.Parse(text, saved_model_pb2.SavedModel())
    assert len(model.meta_graphs[0].graph_def.node) == text.count(" node {")


def test_a_warmup_request_has_servings_field_numbers():
    log = serving_pb2.PredictionLog()
    request = log.predict_log.request
    request.model_spec.name = "m"
    request.model_spec.signature_name = "s"
    request.inputs["x"].dtype = 1
    request.output_filter.append("y")
    assert log.SerializeToString() == bytes.fromhex(
        "3216 0a14 0a06 0a016d 1a0173 1207 0a0178 12020801 1a0179"
    )


def test_generated_code_accepts_the_protobuf_of_the_oldest_tensorflow():
    versions = {
        re.search(r"Protobuf Python Version: (\S+)", path.read_text())[1]
        for proto in FOLDER.glob("*.proto")
        for path in [proto.with_name(f"{proto.stem}_pb2.py")]
    }
    assert versions == {"4.25.1"}
