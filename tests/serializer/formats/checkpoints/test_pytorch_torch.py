"""PyTorch writes each checkpoint, and says what it holds."""

import argparse
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.serialization import config

import savedflow as sf
from savedflow.serializer.formats import checkpoints
from savedflow.serializer.formats.answers import read_answers
from savedflow.serializer.formats.checkpoints.pytorch import views
from savedflow.serializer.sources import open_source
from savedflow.serializer.storage.files import MemoryFile

pytestmark = pytest.mark.filterwarnings("ignore")  # PyTorch's, about old and single-process ways
LEGACY = {"_use_new_zipfile_serialization": False}
both_formats = pytest.mark.parametrize("how", [{}, LEGACY], ids=["zip", "legacy"])
DTYPES = """float64 float32 float16 bfloat16 int64 int32 int16 int8 uint8 bool complex64 complex128
uint16 uint32 uint64 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz"""


def saved(value, **how):
    stream = io.BytesIO()
    torch.save(value, stream, **how)
    return stream.getvalue()


def opened(data):
    return checkpoints.open_weights(MemoryFile("m.pt", bytes(data)), None)


def assert_same(ours, theirs):
    assert (f"torch.{ours.dtype}", ours.shape) == (str(theirs.dtype), theirs.shape)
    plain = (
        theirs.detach()
        .resolve_conj()
        .resolve_neg()
        .flatten()
        .clone(memory_format=torch.contiguous_format)
    )
    ours = pickle.loads(pickle.dumps(ours))
    halves = ours.read(0, ours.rows // 2), ours.read(ours.rows // 2, ours.rows)
    assert b"".join(half.tobytes() for half in halves) == bytes(plain.untyped_storage())


def assert_holds(tensors, expected):
    assert tensors.keys() == expected.keys()
    for key, value in expected.items():
        assert_same(tensors[key], value)


@both_formats
def test_every_type(how):
    values = torch.arange(6.0).reshape(2, 3)
    state = {name: values.to(getattr(torch, name)) for name in DTYPES.split()}
    state |= {f"{name}.T": value.T for name, value in state.items()}
    assert_holds(opened(saved(state, **how)).tensors, state)


@both_formats
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_tensors_are_found_among_whatever_else_was_pickled(how, protocol):
    weight, z = torch.nn.Parameter(torch.rand(4, 3)), torch.rand(3, dtype=torch.cfloat)
    noted = torch.rand(2)
    noted.note = weight.note = "an attribute"
    kinds = {"w": weight, "tied": weight.data, "row": weight[2], "scalar": weight[1, 1], "n": noted}
    kinds |= {"empty": weight[:0], "conj": z.conj(), "neg": z.clone().conj().imag}
    loop = []
    loop.append(loop)
    others = [argparse.Namespace(a={1}), np.arange(3), b"\xff", 2**80, {(1, 2): 3.5}, loop]
    root = {"model": kinds, "state": {0: (None, z)}, "global_step": 12, "others": others}
    root |= {
        "loss": torch.nn.NLLLoss(z.real.clone()),
        "hyper_parameters": {"net": torch.nn.Linear(1, 1)},
    }
    found = opened(saved(root, pickle_protocol=protocol, **how))
    assert_holds(found.tensors, {f"model/{k}": v for k, v in kinds.items()} | {"state/0/1": z})
    assert (found.step, found.has_checksums) == (12, not how)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 30)), max_size=4), st.integers(0, 9))
def test_any_view_is_read_in_bounded_pieces(axes, offset):
    view = torch.arange(500.0).as_strided([n for n, _ in axes], [s for _, s in axes], offset)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(views, "_READ_BYTES", 40)
        tensor = opened(saved({"v": view})).tensors["v"]
        assert_same(tensor, view)
        if view.ndim > 1 and len(view):
            assert_same(tensor.row(len(view) - 1), view[-1])


def test_a_big_endian_file_that_was_zipped_again():
    value, stream = torch.arange(6.0).reshape(2, 3).T, io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(saved({"w": value}))) as old:
        members = {name: old.read(name) for name in old.namelist()}
    members["archive/byteorder"] = b"big"
    members["archive/data/0"] = np.arange(6, dtype=">f4").tobytes()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as new:
        for name, data in members.items():
            new.writestr(name, data)
    assert_holds(opened(stream.getvalue()).tensors, torch.load(io.BytesIO(stream.getvalue())))


@both_formats
def test_a_cut_file_is_refused_as_it_is_opened(how):
    data = saved({"w": torch.rand(9), "b": torch.rand(3)}, **how)
    for size in range(0, len(data), 7):
        with pytest.raises(sf.CorruptModelError, match=r"m\.pt is damaged"):
            opened(data[:size])


def test_no_flipped_bit_changes_a_name_or_a_value():
    state = {"w": torch.rand(2, 3), "b": torch.rand(3)}
    data = saved(state)
    for place in range(len(data)):
        flipped = bytearray(data)
        flipped[place] ^= 1 << place % 8
        try:
            found = {k: t.read(0, t.rows).tolist() for k, t in opened(flipped).tensors.items()}
        except sf.SavedflowError:
            continue
        assert found == {key: value.tolist() for key, value in state.items()}


def test_a_writer_may_skip_the_checksums():
    with config.patch({"save.compute_crc32": False}):
        found = opened(saved(state := {"w": torch.rand(3)}))
    assert_holds(found.tensors, state)
    assert not found.has_checksums


@both_formats
@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: torch.nn.Linear(2, 2), r"whole pickled module, .*model\.state_dict\(\)"),
        (
            lambda: {"net": torch.nn.Sequential(torch.nn.Linear(2, 2)), "ema": torch.ones(1)},
            "whole pickled module under 'net'",
        ),
        (lambda: {"w": torch.eye(2).to_sparse()}, "'w' in m.pt is a sparse tensor"),
        (lambda: {"w": torch.eye(2).to_sparse_csr()}, "'w' in m.pt is a sparse tensor"),
        (lambda: {"w": torch.empty(2, device="meta")}, "'w' in m.pt is a meta tensor"),
        (lambda: {"w": torch.quantize_per_tensor(torch.ones(2), 1, 0, torch.qint8)}, "quantized"),
        (lambda: {"w": torch.ones(2, dtype=torch.complex32)}, "complex32"),
        (lambda: {"w": torch.ones(1).expand(2**40)}, "repeats its values"),
        (lambda: {"a/b": torch.ones(1), "a": {"b": torch.ones(1)}}, "both be called 'a/b'"),
        (lambda: argparse.Namespace(), "no state dict, only a pickled 'argparse.Namespace'"),
    ],
)
def test_what_is_no_plain_state_dict_is_refused(make, words, how):
    with pytest.raises((sf.UnsupportedError, sf.NotAModelError), match=words):
        opened(saved(make(), **how))


def test_torchscript_is_refused(tmp_path):
    torch.jit.trace(torch.nn.Linear(2, 2), torch.ones(2)).save(tmp_path / "m.pt")
    with pytest.raises(sf.UnsupportedError, match="TorchScript"):
        sf.read_variables(tmp_path / "m.pt")


def test_an_exported_program_is_refused(tmp_path):
    program = torch.export.export(torch.nn.Linear(2, 2), (torch.ones(2),))
    torch.export.save(program, tmp_path / "m.pt")
    with pytest.raises(sf.UnsupportedError, match=r"program from torch\.export"):
        sf.read_variables(tmp_path / "m.pt")


@both_formats
@pytest.mark.parametrize("name", ["checkpoint", "best", "m.tar", "m.zip", "m.pkl", "m.pt.3"])
def test_a_file_that_is_named_may_have_any_suffix(tmp_path, how, name):
    state = {"a": torch.rand(2)}
    torch.save(state, tmp_path / name, **how)
    assert_holds(open_source(sf.Location(tmp_path / name)).tensors, state)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size - 30)
    with pytest.raises(sf.CorruptModelError):
        open_source(sf.Location(tmp_path / name))


def test_a_trainers_folder_means_its_weights(tmp_path):
    def assert_opens(expected, step=None):
        found = open_source(sf.Location(tmp_path))
        assert_holds(found.tensors, expected)
        assert found.contents.step == step

    state, other = ({"a": torch.rand(2), "b": torch.rand(3)} for _ in range(2))
    for name in ("optimizer.pt", "rng_state_1.pth", "scheduler.pt", "training_args.bin"):
        torch.save(other, tmp_path / name)
    shards = {key: f"pytorch_model-0000{n}-of-00002.bin" for n, key in enumerate(state, 1)}
    for key, name in shards.items():
        torch.save({key: state[key]}, tmp_path / name)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_opens(state)
    safetensors.torch.save_file(other, tmp_path / "model.safetensors")
    (tmp_path / "trainer_state.json").write_text('{"global_step": 40}')
    assert_opens(other, 40)
    (tmp_path / "trainer_state.json").write_text('{"global_step": 4')
    with pytest.raises(sf.CorruptModelError, match=r"trainer_state\.json"):
        assert_opens(other)


@pytest.mark.parametrize("name", ["last.ckpt", "best.pth.tar", "M.PT"])
def test_the_names_that_people_use(tmp_path, name):
    torch.save(state := {"w": torch.rand(2)}, tmp_path / name)
    for place in (tmp_path / name, tmp_path):
        assert_holds(open_source(sf.Location(place)).tensors, state)


RANKS = """
import os, sys, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
other = os.fork()
dist.init_process_group("gloo", f"file://{sys.argv[1]}/store", world_size=2, rank=int(not other))
mesh, whole = init_device_mesh("cpu", (2,)), torch.load(f"{sys.argv[1]}/whole.pt")
ways = {"fc.rows": Shard(0), "fc.columns": Shard(1), "fc.one": Shard(0), "count": Replicate()}
model = {key: distribute_tensor(whole[key], mesh, [way]) for key, way in ways.items()}
dcp.save({"model": model, "step": 7}, checkpoint_id=f"{sys.argv[1]}/ckpt")
torch.save(model, f"{sys.argv[1]}/rank{dist.get_rank()}.pt")
os._exit(os.waitstatus_to_exitcode(os.waitpid(other, 0)[1]) if other else 0)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and names the loopback interface")
def test_the_shares_of_two_ranks_are_joined(tmp_path):
    whole = {"fc.rows": torch.rand(5, 3), "fc.columns": torch.rand(4, 5).bfloat16()}
    whole |= {"fc.one": torch.rand(1, 2), "count": torch.tensor(3)}
    torch.save(whole, tmp_path / "whole.pt")
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, "-c", RANKS, tmp_path], check=True, timeout=300, env=env)
    for name in ("ckpt", "ckpt/.metadata", "ckpt/__1_0.distcp"):
        found = open_source(sf.Location(tmp_path / name))
        assert_holds(found.tensors, {f"model/{key}": value for key, value in whole.items()})
        assert (found.contents.step, found.place) == (7, sf.Location(tmp_path / "ckpt"))
    with pytest.raises(sf.UnsupportedError, match="DTensor"):
        sf.read_variables(tmp_path / "rank0.pt")


def test_a_distributed_checkpoint_that_is_not_whole_is_refused(tmp_path):
    dcp.save({"w": (w := torch.rand(8))}, checkpoint_id=tmp_path, no_dist=True)
    shard = tmp_path / "__0_0.distcp"
    data = shard.read_bytes()
    for changed, words in [
        (data.replace(w.numpy().tobytes(), bytes(32)), "fails its checksum"),
        (data[:-1], "cut off"),
    ]:
        shard.write_bytes(changed)
        with pytest.raises(sf.CorruptModelError, match=f"distcp is damaged.*{words}"):
            sf.read_variables(tmp_path)["w"][:]
    (tmp_path / ".metadata").unlink()
    with pytest.raises(sf.UnfinishedModelError, match=r"no \.metadata"):
        sf.read_variables(tmp_path)


def test_answers_are_recorded_from_what_a_module_returns(tmp_path):
    from transformers.modeling_outputs import CausalLMOutputWithPast

    def recorded(inputs, outputs):
        place = sf.record_answers(tmp_path / "m.pt", inputs, outputs)
        found = read_answers(MemoryFile("answers", place.read()))
        sides = ({k: v.tolist() for k, v in it.items()} for it in (found.inputs, found.outputs))
        return *sides, found.precision

    x, y = torch.tensor([[1, 2]]), torch.tensor([1.5], requires_grad=True) * 2
    assert recorded((x,), y.bfloat16()) == ({"input": [[1, 2]]}, {"output": [3]}, "bfloat16")
    assert recorded(x, (y, -y))[1] == {"output_0": [3], "output_1": [-3]}
    theirs = CausalLMOutputWithPast(logits=y, past_key_values=object(), hidden_states=(-y,))
    assert recorded({"ids": x, "n": [4]}, theirs) == (
        {"ids": [[1, 2]], "n": [4]},
        {"logits": [3], "hidden_states_0": [-3]},
        None,
    )
    with pytest.raises(sf.InvalidArgumentError, match="by argument name"):
        recorded((x, x), y)
