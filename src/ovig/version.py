"""The version of this release. pyproject.toml states it too."""

VERSION = "0.2.0"
