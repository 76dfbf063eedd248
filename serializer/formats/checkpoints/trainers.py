"""Which of the files in a trainer's folder hold the weights, going by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

TRAINER_STATE = "trainer_state.json"  # Hugging Face's Trainer writes it last
ADAPTER_CONFIG = "adapter_config.json"
MODEL_CONFIG = "config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
HUGGING_FACE_WEIGHTS = (  # in the order in which its libraries look for them
    *("model.safetensors", "model.safetensors.index.json"),
    *("pytorch_model.bin", "pytorch_model.bin.index.json"),
    *ADAPTER_WEIGHTS,
)

_STATE_WORDS = "optimizer|optim|scheduler|scaler|sampler|rng_state|training_args|dl_state_dict"
_TRAINING_STATE = re.compile(
    rf"(?i)(^|/|[-_.](?<!and.)(?<!with.))({_STATE_WORDS})s?([-_.0-9][^/]*)?\.(pt|pth|bin)$"
    r"|(^|/)optim(izer)?(_[0-9]+)?/[^/]*$"
)
_TRAINERS_FOLDER = re.compile(r"(.*/)?(?P<temporary>tmp-)?checkpoint-[0-9]+/")


def is_training_state(path: str) -> bool:
    """Whether it is for resuming alone, as ``optimizer.pt`` and ``rng_state.pth`` are."""
    return bool(_TRAINING_STATE.search(path))


def hugging_face_weights(names: Collection[str]) -> str | None:
    """The file that ``from_pretrained`` would load from a folder that has these."""
    is_theirs = any(name in names for name in (MODEL_CONFIG, ADAPTER_CONFIG, TRAINER_STATE))
    return next((name for name in HUGGING_FACE_WEIGHTS if is_theirs and name in names), None)


def passed_over(checkpoints: Collection[str], paths: Iterable[str]) -> set[str]:
    """The checkpoints that are unfinished, or only go with another. ``paths`` are of all files."""
    folders: dict[str, set[str]] = defaultdict(set)
    for path in paths:
        folders[_folder(path)].add(path.rpartition("/")[2])

    def is_passed_over(path: str) -> bool:
        own = _folder(path)
        if (found := _TRAINERS_FOLDER.match(path)) and (names := folders.get(found[0])):
            if found["temporary"]:
                return True
            if (weights := hugging_face_weights(names)) and TRAINER_STATE in names:
                return path != found[0] + weights
            if TRAINER_STATE not in names and _is_trainers(names):
                return True
        name, beside = path.removeprefix(own), folders[own]
        if name in HUGGING_FACE_WEIGHTS:
            return hugging_face_weights(beside) not in (name, None)
        return any(other.endswith(".distcp") for other in beside) if name == "meta.pt" else False

    return {path for path in checkpoints if is_training_state(path) or is_passed_over(path)}


def _is_trainers(names: Collection[str]) -> bool:
    """Its arguments and its optimizer follow the weights at once. Other writers have neither."""
    has_weights = any(name in names for name in HUGGING_FACE_WEIGHTS)
    return "training_args.bin" in names or (has_weights and "optimizer.pt" in names)


def _folder(path: str) -> str:
    return path[: path.rfind("/") + 1]
