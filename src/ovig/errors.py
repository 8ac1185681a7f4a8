"""What ovig raises on purpose. Each message is one line that names the cause and the place."""


class OvigError(ValueError):
    """The base of every error that the caller can mend.

    Examples
    --------
    >>> import ovig
    >>> issubclass(ovig.DataError, ovig.OvigError), issubclass(ovig.OvigError, ValueError)
    (True, True)
    """


class DataError(OvigError):
    """The rows cannot be read, learned or unlearned as they are.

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
    """Unlearning would leave too few digits, in the `column` that is named if it is known."""

    def __init__(
        self, column: str | None = None, remedy: str = "learn again from the rows you keep"
    ) -> None:
        super().__init__(column, remedy)
        self.column, self.remedy = column, remedy

    def __str__(self) -> str:
        where = "the sums" if self.column is None else f"column {self.column!r}"
        return (
            f"too little precision would be left in {where}: the values or weights taken out dwarf "
            f"the rest, whose digits were lost beside them; {self.remedy}"
        )


class SettingError(OvigError):
    """An option or a model setting has a value that it cannot take.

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
    """A model file is damaged, too new, in use, or no model file at all.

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


class DataWarning(UserWarning):
    """The rows were used, but may not be what the caller meant.

    Examples
    --------
    >>> import warnings, ovig
    >>> model = ovig.GaussianClassifier().fit([[1], [2]], ["yes", "no"])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     model = model.partial_fit([[1]], ["Yes"])
    >>> print(caught[0].message)
    'yes' and 'Yes' differ only by case, and are read as two classes
    """
