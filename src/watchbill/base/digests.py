"""SHA-256 over canonical JSON (RFC 8785): equal values have equal digests, in any key order."""

import hashlib
from typing import Any

import rfc8785


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def digest_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: Any) -> str:
    return digest_bytes(canonical(value))


def derive_id(*parts: str) -> str:
    """A 96-bit id that the same parts always give again. No part may hold a NUL."""
    return digest_bytes("\0".join(parts).encode())[:24]
