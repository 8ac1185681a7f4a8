"""The settings that the pipe and the server share."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from ovig.errors import Option, Problem


@dataclass(frozen=True)
class Policy:
    """What the user has asked of a pipe or a server."""

    window: int
    """The number of labelled rows that the rolling measures cover."""
    checkpoint_rows: int
    checkpoint_seconds: float
    pending_seconds: float
    """How long a row waits for its label, and how long its ID is remembered afterwards."""
    classes: Sequence[str]
    """The only labels that may become new classes. If it is empty, any label may."""
    ids: bool
    """Whether rows with an ID wait for their labels."""
    durable: bool
    """Whether every change is logged and flushed, as in a server. A pipe logs only the rows with
    an ID, because the others would count twice when its input is replayed."""
    read_only: bool
    options: Container[str]
    """The names of all the options that the command has, as in `Option.name`."""

    def word(self, problem: Problem, verb: str = "pass") -> str:
        """Return a problem's message for a client, with the options that it names as flags.

        Options that the command does not have are left out. `verb` introduces each of the others.
        """
        remedies = (r for r in problem.remedies if isinstance(r, str) or r.name in self.options)
        return Problem(problem.cause, *remedies).worded(Option.as_flag, verb)
