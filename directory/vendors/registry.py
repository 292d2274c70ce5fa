"""The supported agent CLIs, by name.

A harness definition (the YAML that gives a CLI's command line) uses these names in its `cli` and `transcript` keys.
"""

from typing import Literal

from directory.vendors.base import ConfigPlaceholder, Vendor
from directory.vendors.claude import ClaudeVendor
from directory.vendors.codex import CodexVendor
from directory.vendors.copilot import CopilotVendor
from directory.vendors.gemini import GeminiVendor
from directory.vendors.opencode import OpenCodeVendor

VendorName = Literal["claude", "codex", "gemini", "opencode", "copilot"]

VENDORS: dict[VendorName, Vendor] = {
    "claude": ClaudeVendor(),
    "codex": CodexVendor(),
    "gemini": GeminiVendor(),
    "opencode": OpenCodeVendor(),
    "copilot": CopilotVendor(),
}
CONFIG_PLACEHOLDERS: dict[str, ConfigPlaceholder] = {
    name: placeholder for vendor in VENDORS.values() for name, placeholder in vendor.placeholders.items()
}


def get_vendor(name: VendorName | None) -> Vendor:
    """Return the vendor `name`. If `name` is None, return a base `Vendor`, which describes an unknown CLI."""
    if name is None:
        return Vendor()
    return VENDORS[name]
