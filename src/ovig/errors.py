"""The errors and warnings that ovig raises on purpose.

Each names its cause and place, and carries its remedies as data. A remedy may be an `Option`, which
the command line, Python and the server each spell in their own way.
"""

from collections.abc import Callable
from typing import NamedTuple, Self


class Option(NamedTuple):
    """An argument that would fix an error, as listed in the `remedies` of an `OvigError`.

    It is kept as data so that Python and the command line can each spell it in their own way.

    Attributes
    ----------
    name : str
        The name of the keyword argument. The command line's flag has dashes for its underscores.
    value : str, int, bool or None
        The value to pass, or None if you have to choose one.
    purpose : str
        The words that follow the option in the message, such as "to go on".

    Examples
    --------
    >>> from ovig import Option
    >>> remedy = Option("on_error", "skip", "to go on")
    >>> remedy.as_keyword(), remedy.as_flag()
    ("on_error='skip'", '--on-error skip')
    """

    name: str
    value: str | int | None = None
    purpose: str = ""

    def as_keyword(self) -> str:
        """Return the option as Python spells it, such as `on_error='skip'`."""
        return f"{self.name}={'...' if self.value is None else repr(self.value)}"

    def as_flag(self) -> str:
        """Return the option as the command line spells it, such as `--on-error skip`."""
        flag = ("--no-" if self.value is False else "--") + self.name.replace("_", "-")
        return f"{flag} {self.value}" if not isinstance(self.value, bool | None) else flag


class Problem(Exception):
    """A cause, and the remedies for it. It is the base of both the errors and the warnings."""

    def __init__(self, cause: str, *remedies: str | Option) -> None:
        super().__init__(cause, *remedies)
        self.cause, self.remedies = cause, remedies

    def worded(self, spell: Callable[[Option], str], verb: str = "pass") -> str:
        """Return the whole message, in which `verb` introduces each option that `spell` gives."""
        remedies = [
            f"{verb} {spell(remedy)} {remedy.purpose}".strip()
            if isinstance(remedy, Option)
            else remedy
            for remedy in self.remedies
        ]
        return f"{self.cause}: {', or '.join(remedies)}" if remedies else self.cause

    def at(self, place: str) -> Self:
        """Return the same problem, with a place such as a file's name in front of its cause."""
        return type(self)(f"{place}: {self.cause}", *self.remedies)

    def __str__(self) -> str:
        return self.worded(Option.as_keyword)


class OvigError(Problem, ValueError):
    """The base class of the errors that ovig raises for bad data, settings or files.

    It is a subclass of `ValueError`. Its message names the cause, and then any remedies.

    Attributes
    ----------
    cause : str
        What is wrong, and where.
    remedies : tuple of str or Option
        Ways to fix the error. Each is a phrase, or an `Option` that names an argument to pass.

    Examples
    --------
    >>> import ovig
    >>> issubclass(ovig.DataError, ovig.OvigError), issubclass(ovig.OvigError, ValueError)
    (True, True)
    """


class DataError(OvigError):
    """Raised when rows cannot be read, learned, predicted or unlearned as they are.

    It is a subclass of `OvigError`.

    Examples
    --------
    >>> import ovig
    >>> try:
    ...     ovig.OVIG().fit([[1.0], [None]], ["a", "b"])
    ... except ovig.DataError as error:
    ...     print(error)
    row 1, column 'x1': ovig cannot take a gap (NaN); the models lossless and gaussian take gaps
    """


class PrecisionError(DataError):
    """Taking rows out would leave too few correct digits in the sums."""

    column: str | None = None
    """The column that is at fault, if that is known."""

    @classmethod
    def of(
        cls, column: str | None = None, remedy: str = "learn again from the rows you keep"
    ) -> Self:
        """Return the error for one column, or for the sums as a whole."""
        where = "the sums" if column is None else f"column {column!r}"
        error = cls(
            f"too little precision would be left in {where}, since the values or weights taken "
            "out dwarf the rest, whose digits were lost beside them",
            remedy,
        )
        error.column = column
        return error


class SettingError(OvigError):
    """Raised when an argument has an invalid value, or a model does not support an operation.

    It is a subclass of `OvigError`.

    Examples
    --------
    >>> import ovig
    >>> try:
    ...     ovig.OVIG(beta0=-1).fit([[1]], ["a"])
    ... except ovig.SettingError as error:
    ...     print(error)
    beta0 must be above 0, not -1
    """


class ModelFileError(OvigError):
    """Raised when a model file is missing, damaged, locked, too new, or not a model at all.

    It is a subclass of `OvigError`.

    Examples
    --------
    >>> import ovig
    >>> try:
    ...     ovig.load("absent.ovig")
    ... except ovig.ModelFileError as error:
    ...     print(error)
    absent.ovig: cannot open the model: No such file or directory
    """


class MissingExtraError(OvigError, ImportError):
    """A feature needs a package that the core install leaves out."""


class DataWarning(Problem, UserWarning):
    """Issued when rows were accepted, but may not have been understood as you intended.

    It is a subclass of `UserWarning`. Like an `OvigError`, it has a `cause` and `remedies`.

    Examples
    --------
    >>> import warnings, ovig
    >>> model = ovig.GaussianClassifier().fit([[1], [2]], ["yes", "no"])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = model.partial_fit([[1]], ["Yes"])
    >>> print(caught[0].message)
    'yes' and 'Yes' differ only by case, and are read as two classes
    """
