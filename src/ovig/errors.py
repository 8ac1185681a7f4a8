"""What ovig raises on purpose. Each message is one line that names the cause and the place."""


class OvigError(ValueError):
    """The base of every error that the caller can mend."""


class DataError(OvigError):
    """The rows cannot be read, learned or unlearned as they are."""


class PrecisionError(DataError):
    """Unlearning would leave too few digits in a column, known by its position or its name."""

    def __init__(self, column: int | str) -> None:
        super().__init__(column)
        self.column = column

    def __str__(self) -> str:
        where = f"column {self.column!r}" if isinstance(self.column, str) else "the statistics"
        return (
            f"too little precision would be left in {where}: the values taken out dwarf the rest, "
            "whose digits were lost when they were added; learn again from the rows you keep"
        )


class SettingError(OvigError):
    """An option or a model setting has a value that it cannot take."""


class ModelFileError(OvigError):
    """A model file is damaged, too new, in use, or no model file at all."""


class MissingExtraError(OvigError, ImportError):
    """A feature needs a package that the core install leaves out."""


class DataWarning(UserWarning):
    """The rows were used, but may not be what the caller meant."""
