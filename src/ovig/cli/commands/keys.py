"""Create a site's pair of keys, for studies with masked shares.

It writes two files. NAME.key must stay at the site, and only its owner may read it. Send NAME.pub
to the study's coordinator, who passes it to `ovig plan --sites`. This needs the `private` extra.

Example:

    ovig keys north
"""

import argparse
import logging

from ovig.sharing.masks import write_keys


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to its parser."""
    parser.add_argument(
        "name", metavar="NAME", help="The site's name, optionally preceded by a folder."
    )


def run(args: argparse.Namespace) -> None:
    """Write the two files."""
    message = "saved %s, which must stay here, and %s, which goes to the coordinator"
    logging.getLogger("ovig").info(message, *write_keys(args.name))
