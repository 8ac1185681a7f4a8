"""A change to a live model: as the log keeps it, and as its sender is told of it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ovig.kernels.threads import slices
from ovig.model.row_by_row import Row
from ovig.serving.measures import Grade
from ovig.serving.records import Answer


@dataclass
class Outcome:
    """What became of a batch's labels. Rows are given by their places in it."""

    repeated: int = 0
    unknown: list[int] = field(default_factory=list)
    """Those under whose ID no row waits."""
    conflicting: list[int] = field(default_factory=list)
    """Those that have had another label, which stands."""
    answers: dict[int, Answer | None] = field(default_factory=dict)
    """For each row that was learned, what it had been served."""

    def counts(self) -> dict[str, Any]:
        rest = {name: getattr(self, name) for name in ("repeated", "unknown", "conflicting")}
        return {"learned": len(self.answers), **rest}


class Change(NamedTuple):
    """An entry of the log: all that it takes to make the change again."""

    unlearn: bool
    notation: Any
    time: float
    xs: Sequence[Row]
    labels: Sequence[str]
    served: Sequence[Grade] = ()
    tested: Sequence[Grade] = ()

    def to_json(self) -> str:
        """Long lists go in slices, since no other thread can run during one call of `dumps`."""
        head = json.dumps([self.unlearn, self.notation.to_json(), self.time])[1:-1]
        lists = (
            ",".join(json.dumps(each[part])[1:-1] for part in slices(len(each), 32))
            for each in self[3:]
        )
        return f"[{head},[{'],['.join(lists)}]]"
