"""`hash`: HMAC-SHA-256, worked out by the embedded engine, so that the key never leaves it."""

from bqfeed.masking import keep_secret

_BLOCK = 64


def hashed(text: str, key: str) -> str:
    """For an expression of the embedded engine. The result is in hexadecimal, and NULL for NULL."""
    import hashlib

    raw = key.encode()
    padded = (hashlib.sha256(raw).digest() if len(raw) > _BLOCK else raw).ljust(_BLOCK, b"\0")
    inner, outer = (bytes(byte ^ pad for byte in padded).hex() for pad in (0x36, 0x5C))
    for pad in (inner, outer):
        keep_secret(pad, "***")
    return f"sha256(unhex('{outer}') || unhex(sha256(unhex('{inner}') || encode({text}))))"
