"""Installed bundles, which are Python packages of profiles, system prompts, skills and harness definitions."""

from directory.models.base import WireModel


class BundleRow(WireModel):
    """An installed bundle, and the ids that it provides."""

    name: str
    distribution: str
    """The name under which the Python package is installed."""
    version: str
    path: str
    agents: list[str]
    prompts: list[str]
    skills: list[str]
    harnesses: list[str]
    error: str | None
    """The error from reading the bundle's `harnesses.yaml`."""


class BundleListing(WireModel):
    """The installed bundles."""

    bundles: list[BundleRow]
