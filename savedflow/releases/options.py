"""What the caller chose for a publication."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from savedflow.releases.gates.static import STATIC_GATES
from savedflow.serializer.arguments import check_count, check_fields, did_you_mean
from savedflow.serializer.errors import InvalidArgumentError
from savedflow.steps.factories import split_name

Check: TypeAlias = str | Callable[[Any], Any]

GATE_NAMES = (
    *STATIC_GATES,
    "onnx-loads",
    "compatibility",
    "answers",
    "examples",
    "tolerance",
    "withdrawn",
    "order",
)


@dataclass(frozen=True, repr=False)
class Gates:
    """What a version must pass, beyond the static and compatibility gates, to get a number.

    Attributes:
        examples: A JSON, ``.npz`` or TFRecord file, a list of files, or by signature a dict of
            inputs, a file, or a list of those. They also become TF Serving's warmup file.
        tolerance: How far the examples' outputs may lie from the live version's. It is absolute
            for values up to 1, and relative above.
        runtime: Where examples run, and what a check's ``candidate.model`` is loaded on.
        checks: Functions of a ``Candidate``, or their names as ``module:function``. One refuses
            by raising or returning ``False``, and may return a number or a dict of metrics.
        waive: The names of gates whose failure is recorded and refuses nothing.
        answers: With ``"required"``, a source without recorded answers is refused.
        answers_tolerance: How far an output may lie from the recorded one, as a share of its
            spread. The default depends on the precision that the model computes in.
    """

    examples: Any = None
    tolerance: float | None = None
    runtime: Literal["numpy", "tensorflow"] = "numpy"
    checks: Sequence[Check] = ()
    waive: Sequence[str] = ()
    answers: Literal["required"] | None = None
    answers_tolerance: float | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        for name in ("tolerance", "answers_tolerance"):
            if (value := getattr(self, name)) is not None and value < 0:
                raise InvalidArgumentError(f"`{name}` must be 0 or more, not {value!r}.")
        known = [*dict.fromkeys([*GATE_NAMES, self.answers_gate, *self.named_checks])]
        for name in self.waive:
            if name not in known:
                raise InvalidArgumentError(
                    f"There is no gate {name!r} to waive.{did_you_mean(name, known)} "
                    f"The gates are: {', '.join(known)}."
                )

    @property
    def named_checks(self) -> dict[str, Check]:
        """By the function's name, with a number where that is taken."""
        named: dict[str, Check] = {}
        for place, check in enumerate(self.checks, 1):
            if isinstance(check, str):
                name = split_name(check)[1]
            else:
                name = getattr(getattr(check, "func", check), "__name__", type(check).__name__)
            name = name.replace("<lambda>", "check")
            taken = name in named or (name in GATE_NAMES and name != "answers")
            named[f"{name}-{place}" if taken else name] = check
        return named

    @property
    def needs_a_version(self) -> bool:
        """Whether it holds more than a conversion can run."""
        return self.examples is not None or self.tolerance is not None or bool(self.checks)

    @property
    def answers_gate(self) -> str:
        """A user's check that is called ``answers`` keeps its name, its metric and its waiver."""
        return "recorded-answers" if "answers" in self.named_checks else "answers"

    @property
    def waives_answers(self) -> bool:
        return self.answers_gate in self.waive


@dataclass(frozen=True)
class Retention:
    """Keep the ``last`` versions and the ``best`` by ``metric``, where ``mode`` says which end.

    These always stay: the live version, pinned ones, each label's version and the one that it would
    return to, and those that savedflow did not write.
    """

    last: int = 1
    best: int = 0
    metric: str | None = None
    mode: Literal["max", "min"] = "max"

    def __post_init__(self) -> None:
        check_count(self.last, "The number of versions to keep", 1)
        check_count(self.best, "The number of best versions to keep", 0)
        check_fields(self)
        if bool(self.best) != bool(self.metric):
            raise InvalidArgumentError(
                "Keeping the best versions needs both their number and the metric that ranks them."
            )


def as_metrics(given: Mapping[str, Any]) -> dict[str, float]:
    metrics = {}
    for name, value in given.items():
        try:
            metrics[str(name)] = math.nan if isinstance(value, str | bytes) else float(value)
        except (TypeError, ValueError):
            metrics[str(name)] = math.nan
        if not math.isfinite(metrics[str(name)]):
            raise InvalidArgumentError(f"The metric {name!r} is {value!r}, not a finite number.")
    return metrics
