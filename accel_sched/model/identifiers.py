"""Ids and names, as people and services spell them."""

from __future__ import annotations

import re
import uuid

UUID_HEX = re.compile("[0-9A-F]{32}")
# Keystone's ids have this form, whatever its backend.
PROJECT_ID = re.compile("[0-9a-f]{32}|[0-9a-f]{64}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def canonical_id(text: str) -> str:
    return text.strip().upper().replace("-", "").replace("_", "")


def canonical_name(name: str) -> str:
    return name.strip().casefold()


def image_id(text: str) -> str | None:
    """The id as Glance writes it, or None if this is no UUID."""
    digits = canonical_id(text)
    return str(uuid.UUID(digits)) if UUID_HEX.fullmatch(digits) else None
