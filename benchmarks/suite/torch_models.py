"""PyTorch's models with random weights, and its own way from a checkpoint to an ONNX file.

As a script: torch_models.py NAME CHECKPOINT FOLDER.
"""

import sys
from pathlib import Path
from typing import Any

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, given: int, width: int) -> None:
        super().__init__()
        stride = width // given
        self.conv1 = nn.Conv2d(given, width, 3, stride, padding=1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        shortcut = nn.Conv2d(given, width, 1, stride, bias=False), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential(*(shortcut if stride > 1 else ()))

    def forward(self, x: Any) -> Any:
        inner = torch.relu(self.bn1(self.conv1(x)))
        return torch.relu(self.downsample(x) + self.bn2(self.conv2(inner)))


def build_resnet18() -> nn.Module:
    """With timm's names."""
    model = nn.Sequential()
    model.conv1, model.bn1 = nn.Conv2d(3, 64, 7, 2, padding=3, bias=False), nn.BatchNorm2d(64)
    model.act1, model.maxpool = nn.ReLU(), nn.MaxPool2d(3, 2, padding=1)
    for number, width in enumerate((64, 128, 256, 512), 1):
        blocks = Block(max(64, width // 2), width), Block(width, width)
        model.add_module(f"layer{number}", nn.Sequential(*blocks))
    model.global_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    model.fc = nn.Linear(512, 1000)
    return model


def resnet18() -> tuple[nn.Module, dict[str, Any]]:
    return build_resnet18().eval(), {"input": torch.rand(2, 3, 224, 224)}


def minilm() -> tuple[nn.Module, dict[str, Any]]:
    """With the sizes of all-MiniLM-L6-v2."""
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 384, "intermediate_size": 1536}
    config = BertConfig(num_hidden_layers=6, num_attention_heads=12, use_cache=False, **sizes)
    mask = (torch.arange(128) < torch.tensor([[128], [90]])).long()
    ids = torch.randint(config.vocab_size, mask.shape)
    return BertModel(config).eval(), {"input_ids": ids, "attention_mask": mask}


MODELS = {"resnet18": resnet18, "minilm": minilm}

if __name__ == "__main__":
    name, checkpoint, folder = sys.argv[1:]
    model, inputs = MODELS[name]()
    model.load_state_dict(torch.load(checkpoint))
    Path(folder).mkdir()
    free = {key: {0: "batch"} for key in inputs}
    torch.onnx.export(model, (), f"{folder}/model.onnx", kwargs=inputs, dynamic_shapes=free)
