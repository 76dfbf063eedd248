"""The PyTorch tutorial. Its commands run in this process, which imports each library once."""

import runpy
import shlex

import numpy as np
import onnx
import pytest
import torch
import transformers

from support.command import savedflow
from support.pages import PYTORCH_TUTORIAL, commands_of, files_of, is_shown
from support.torch_models import served


@pytest.mark.filterwarnings("ignore")
def test_the_commands_print_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("COLUMNS", "400")
    for name, text in files_of(PYTORCH_TUTORIAL):
        (tmp_path / name).write_text(text, encoding="utf-8")
    for command, shown in commands_of(PYTORCH_TUTORIAL):
        program, *arguments = shlex.split(command)
        if program == "python":
            runpy.run_path(*arguments)
        else:
            finished = savedflow(*arguments)
            printed = finished.out + finished.err
            assert is_shown(shown, printed, tmp_path), f"{command}\n{printed}"

    model = transformers.BertForSequenceClassification.from_pretrained("tuned/checkpoint-4")
    ids, padded = (
        torch.randint(100, (3, 9)),
        (torch.arange(9) < torch.tensor([[9], [5], [2]])).long(),
    )
    expected = model(ids, padded).logits.detach()
    np.testing.assert_allclose(served(tmp_path / "bert/1", ids, padded), expected, atol=1e-5)
    assert "CastLike" not in {node.op_type for node in onnx.load("bert/1/model.onnx").graph.node}
