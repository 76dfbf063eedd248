"""What a checkpoint's name says: whether it is wanted, and its step."""

import re

from savedflow.serializer.errors import InvalidArgumentError
from savedflow.serializer.formats.checkpoints.readers import checkpoint_name, stem

_DIGITS = "[0-9]{1,18}(?![0-9])"
_LABELLED = [
    re.compile(rf"(?<![a-z])(?:{label})[-_.= ]?({_DIGITS})", re.IGNORECASE)
    for label in ("steps?|iter(?:ation)?", "ckpt|checkpoint", "epoch")
]
_FRACTION = re.compile(r"[0-9]+\.[0-9]+")  # a loss, as in weights.02-0.35.h5
_ALONE = re.compile(rf"(?<![^\W_])({_DIGITS})(?![^\W_])")  # not the 50 of resnet50
_TOKEN = re.compile(r"(\{step(?::[0-9]*d)?\}|\*\*/?|\*)")
_WILDCARDS = {"*": "[^/]*?", "**": ".*?", "**/": "(?:.*/)?"}


def guess_step(name: str) -> int | None:
    """A labelled number, or the name's only one; else that of a folder like ``checkpoint-500``."""
    *folders, own = stem(name).split("/")
    if (step := labelled_step(own)) is not None:
        return step
    if len(alone := _ALONE.findall(_FRACTION.sub("", own))) == 1:
        return int(alone[0])
    folder = folders[-1] if folders else ""
    return int(folder) if re.fullmatch(_DIGITS, folder) else labelled_step(folder)


def labelled_step(text: str) -> int | None:
    """The 3 of ``epoch=0-step=3``: a step comes before an epoch."""
    return next((int(found[1]) for label in _LABELLED if (found := label.search(text))), None)


def compile_pattern(pattern: str) -> re.Pattern[str]:
    """Searching a relative path with it finds whole names, at any depth."""
    parts = _TOKEN.split(checkpoint_name(pattern.strip("/").removeprefix("./")))
    texts, tokens = parts[::2], parts[1::2]
    steps = [token for token in tokens if token not in _WILDCARDS]
    if len(steps) > 1 or not any(parts) or re.search("[{}]", "".join(texts)):
        raise InvalidArgumentError(
            f"The pattern {pattern!r} may hold {{step}} once, and no other field. "
            'Write * for any other part that varies, as in "weights-{step}-*.h5".'
        )
    fields = [_WILDCARDS.get(token, f"(?<![0-9])(?P<step>{_DIGITS})") for token in tokens]
    body = "".join(re.escape(t) + field for t, field in zip(texts, [*fields, ""], strict=True))
    return re.compile(f"(?:^|/){body}(?:/|$)")
