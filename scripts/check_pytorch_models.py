"""Publish real PyTorch models through ONNX templates, and compare onnxruntime with PyTorch.

Usage: python scripts/check_pytorch_models.py [--python PATH] [resnet18 distilgpt2 minilm]

Downloads about 600 MB from Hugging Face. PATH is the Python that publishes: give one without
PyTorch. Exits 1 if any model differs.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import peft
import safetensors.torch
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch import nn

import savedflow as sf

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))
from suite.torch_models import build_resnet18

TOLERANCE = 1e-4  # of the largest output

# The arguments of `publish` after the base, the inputs by name, and PyTorch's first output.
Case = tuple[list[Any], dict[str, Any], Any]


def train(model: nn.Module, loss: Any, rate: float) -> Any:
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], rate)
    model.train()
    for _ in range(3):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    model.eval()
    return optimizer


def resnet18(folder: Path) -> Iterator[Case]:
    model, images = build_resnet18(), torch.rand(4, 3, 224, 224)
    sf.save(model, folder / "template", layout="onnx", examples={"images": images})
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(weights))
    labels = torch.arange(4)
    optimizer = train(model, lambda: nn.functional.cross_entropy(model(images), labels), 1e-4)
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": 3}
    sf.record_answers(folder / "tuned.pt", images[:2], model(images[:2]))
    torch.save(state, folder / "tuned.pt")
    yield [folder / "tuned.pt"], {"images": images}, model(images)


def distilgpt2(folder: Path) -> Iterator[Case]:
    name, ids = "distilbert/distilgpt2", torch.randint(50_000, (3, 12))
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    blank = transformers.AutoModelForCausalLM.from_config(model.config)
    examples = [{"input_ids": ids[:, :length]} for length in (4, 8)]
    sf.save(blank, folder / "template", layout="onnx", examples=examples)
    yield [hf_hub_download(name, "model.safetensors")], {"input_ids": ids}, model(ids).logits
    model.save_pretrained(folder / "base")
    config = peft.LoraConfig(r=4, lora_alpha=16, target_modules=["c_attn"], fan_in_fan_out=True)
    tuned = peft.get_peft_model(model, config)
    train(tuned, lambda: tuned(ids, labels=ids).loss, 1e-2)
    tuned.save_pretrained(folder / "lora")
    yield [folder / "base", "--adapter", folder / "lora"], {"input_ids": ids}, tuned(ids).logits


def minilm(folder: Path) -> Iterator[Case]:
    name, ids = "sentence-transformers/all-MiniLM-L6-v2", torch.randint(30_000, (3, 12))
    exported = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    original = hf_hub_download(name, "model.safetensors")
    sf.convert(exported, folder / "template", layout="onnx", made_from=original)
    model = transformers.AutoModel.from_pretrained(name)
    mask = (torch.arange(12) < torch.tensor([[12], [7], [3]])).long()
    inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}
    train(model, lambda: (model(**inputs).pooler_output - 1).square().mean(), 1e-4)
    model.save_pretrained(folder / "tuned")
    yield [folder / "tuned"], inputs, model(**inputs).last_hidden_state


def main() -> int:
    models = {build.__name__: build for build in (resnet18, distilgpt2, minilm)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(models))
    parser.add_argument("--python", default=sys.executable)
    chosen, status = parser.parse_args(), 0
    torch.manual_seed(0)
    for name in chosen.names:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for number, (arguments, inputs, output) in enumerate(models[name](folder), 1):
                command = [chosen.python, "-m", "savedflow", "publish", arguments[0]]
                command += [folder / "served", *arguments[1:], "--template", folder / "template"]
                subprocess.run([*command, "--direct"], check=True)
                session = onnxruntime.InferenceSession(folder / f"served/{number}/model.onnx")
                found = session.run(None, {key: x.numpy() for key, x in inputs.items()})[0]
                expected = output.detach().numpy()
                gap = np.abs(found - expected).max() / np.abs(expected).max()
                print(f"{name}, version {number}: off by {gap:.1e} of the largest output")
                status |= not gap <= TOLERANCE
    return status


if __name__ == "__main__":
    sys.exit(main())
