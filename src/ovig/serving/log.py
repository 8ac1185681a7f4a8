"""Messages for whoever runs the pipe or the server, which the command shows on standard error."""

import logging

from ovig.errors import Option, OvigError

log = logging.getLogger("ovig")


def warn_of(error: OvigError, consequence: str) -> None:
    """Log an error that does not stop the process, with its remedies worded as flags."""
    log.warning("warning: %s; %s", error.worded(Option.as_flag), consequence)
