"""A change to a live model, as the log keeps it."""

import json
from collections.abc import Sequence
from typing import NamedTuple, Self

from ovig.kernels.threads import slices
from ovig.serving.measures import Grade
from ovig.serving.records import Features, Notation


class Change(NamedTuple):
    """One batch of rows that was learned or unlearned, as logged for replay after a crash.

    `xs` has the rows' features, and `notation` says how their cells are written. `time` is a Unix
    time. `served` and `tested` are the grades that the batch added to the two kinds of
    `Scoreboard.measures`. A `trial` comes from somebody who tries the model, and is no traffic.
    """

    unlearn: bool
    notation: Notation
    time: float
    xs: Sequence[Features]
    labels: Sequence[str]
    served: Sequence[Grade] = ()
    """The grades that the change added to the measures of this name."""
    tested: Sequence[Grade] = ()
    trial: bool = False

    def to_json(self) -> str:
        """Return the fields as one JSON array.

        The lists are encoded in slices, because no other thread can run during a call of `dumps`.
        """
        head = json.dumps([self.unlearn, self.notation.to_json(), self.time])[1:-1]
        lists = (
            ",".join(json.dumps(items[part])[1:-1] for part in slices(len(items), 32))
            for items in (self.xs, self.labels, self.served, self.tested)
        )
        return f"[{head},[{'],['.join(lists)}],{json.dumps(self.trial)}]"

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Undo `to_json`."""
        unlearn, notation, *rest = json.loads(text)
        return cls(unlearn, Notation.from_json(notation), *rest)
