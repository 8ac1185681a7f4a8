"""What ovig raises on purpose. Each message is one line that names the cause and the place."""


class OvigError(ValueError):
    """The base of every error that the caller can mend."""


class DataError(OvigError):
    """The rows cannot be read, learned or unlearned as they are."""


class SettingError(OvigError):
    """An option or a model setting has a value that it cannot take."""


class ModelFileError(OvigError):
    """A model file is damaged, too new, in use, or no model file at all."""


class MissingExtraError(OvigError, ImportError):
    """A feature needs a package that the core install leaves out."""


class DataWarning(UserWarning):
    """The rows were used, but may not be what the caller meant."""
