"""What every typed report can do."""

import dataclasses
import json
from typing import Any


@dataclasses.dataclass(frozen=True)
class Report:
    """Subclasses are dataclasses of plain values and of other such dataclasses."""

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2)
