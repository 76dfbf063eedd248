"""What an adapter holds. A variant that has not been compared with PEFT's merge is refused."""

import math
import re
from collections import defaultdict
from typing import Any, NamedTuple

import re2

from savedflow.serializer.errors import NotAModelError, UnsupportedError
from savedflow.serializer.formats.checkpoints.contents import read_json, weight_file
from savedflow.serializer.formats.checkpoints.trainers import ADAPTER_CONFIG
from savedflow.serializer.snapshot import Snapshot, Tensor
from savedflow.serializer.sources.checkpoints import is_adapter

MERGE_IN_PEFT = "Merge it with PEFT's merge_and_unload(), and publish that checkpoint."

_UNDERSTOOD = {
    *("peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern"),
    *("fan_in_fan_out", "init_lora_weights"),
    # These decide what the file holds, or matter only in training, or only beside a refused one.
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "bias"),
    *("modules_to_save", "task_type", "auto_mapping", "base_model_name_or_path", "revision"),
    *("peft_version", "inference_mode", "lora_dropout", "runtime_config"),
    *("megatron_core", "qalora_group_size"),
}
_PLAIN_STARTS = (True, False, "gaussian", "orthogonal")  # PiSSA and others change the base too
_VARIANTS = {"use_dora": "DoRA", "use_qalora": "QA-LoRA", "alora_invocation_tokens": "aLoRA"}
_FACTOR = re.compile(r"(.+)\.lora_(?:([AB])\.weight|embedding_([AB]))")


class Update(NamedTuple):
    """``scale * b @ a`` is added to a layer's weight, which may be stored transposed."""

    a: Tensor
    b: Tensor
    scale: float
    is_embedding: bool


class Adapter:
    """Names are those of the base model's ``state_dict``.

    Attributes:
        replaced: The values that it stores whole, such as a new head.
        fan_in_fan_out: Whether the last layer that PEFT adapted has its weight transposed.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        if not (is_adapter(snapshot) and (contents := weight_file(snapshot))):
            raise NotAModelError(
                f"{snapshot.origin} is not an adapter. Give the folder that PEFT's save_pretrained "
                f"wrote, with {ADAPTER_CONFIG} and adapter_model.safetensors."
            )
        self.origin, self._config = snapshot.origin, read_json(contents.members[ADAPTER_CONFIG])
        self._check_variant()
        self.fan_in_fan_out = bool(self._config.get("fan_in_fan_out"))
        self.replaced: dict[str, Tensor] = {}
        factors: dict[tuple[str, bool], dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in snapshot.tensors.items():
            name = key.removeprefix("base_model.model.")
            if found := _FACTOR.fullmatch(name):
                factors[found[1], bool(found[3])][found[2] or found[3]] = tensor
            else:
                self.replaced[name.replace(".base_layer.", ".")] = tensor
        if not factors:
            raise self.refusal("holds no LoRA weights", "Save it again.")
        self.updates = {
            f"{layer}.weight": self._update(layer, pair, is_embedding)
            for (layer, is_embedding), pair in factors.items()
        }

    def refusal(self, cause: str, remedy: str = MERGE_IN_PEFT) -> UnsupportedError:
        return UnsupportedError(f"The adapter {self.origin} {cause}. {remedy}")

    def _check_variant(self) -> None:
        """PEFT writes every option, and one that is not in use is null, false or empty."""
        config = self._config
        variants = [
            f"{_VARIANTS[key]} ({key})" if key in _VARIANTS else f"{key!r:.100}"
            for key, value in config.items()
            if key not in _UNDERSTOOD and value not in (None, False, {}, [])
        ]
        if (start := config.get("init_lora_weights", True)) not in _PLAIN_STARTS:
            variants.append(f"init_lora_weights={start!r:.100}")
        if (kind := config.get("peft_type")) != "LORA":
            variants = [f"peft_type={kind!r:.100}"]
        if variants:
            raise self.refusal(f"uses {' and '.join(variants)}, which savedflow cannot merge")

    def _update(self, layer: str, pair: dict[str, Tensor], is_embedding: bool) -> Update:
        rank = self._setting(layer, "r", "rank_pattern")
        alpha = self._setting(layer, "lora_alpha", "alpha_pattern")
        a, b = pair.get("A"), pair.get("B")
        if not (a and b):
            raise self.refusal(f"has only one of the two factors for {layer!r}", "Save it again.")
        if not (rank > 0 and a.shape[:1] == b.shape[1:2] == (rank,)):
            raise self.refusal(
                f"gives {layer!r} the rank {rank}, but factors of the shapes {list(a.shape)} and "
                f"{list(b.shape)}. That is a grouped convolution, or its files are mixed up"
            )
        divisor = math.sqrt(rank) if self._config.get("use_rslora") else rank
        return Update(a, b, alpha / divisor, is_embedding)

    def _setting(self, layer: str, key: str, by_pattern: str) -> float:
        """PEFT takes the first pattern that fits, but saves them in another order."""
        patterns = self._config.get(by_pattern) or {}
        try:
            values: list[Any] = [
                value
                for pattern, value in patterns.items()
                if pattern == layer or re2.fullmatch(rf"(.*\.)?({pattern})", layer)
            ]
        except (re2.error, AttributeError, UnicodeError):
            raise self.refusal(f"has a {by_pattern} that savedflow cannot read") from None
        value, *others = values or [self._config.get(key)]
        if any(other != value for other in others):
            raise self.refusal(f"has several values for {layer!r} in its {by_pattern}")
        if type(value) not in (int, float) or not abs(value) < 2**63:
            raise self.refusal(f"has no number as its {key}", f"Restore its {ADAPTER_CONFIG}.")
        return value  # type: ignore[no-any-return]
