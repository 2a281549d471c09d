"""FarmHash's Fingerprint64, which FARM_FINGERPRINT is defined as."""

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_MASK = 2**64 - 1


def fingerprint(value: str | bytes) -> int:
    data = value.encode() if isinstance(value, str) else value
    unsigned = (_short(data) if len(data) <= 64 else _long(data)) & _MASK
    return unsigned - (unsigned >> 63 << 64)


def _word(data: bytes, at: int, size: int = 8) -> int:
    return int.from_bytes(data[at:][:size] if at < 0 else data[at : at + size], "little")


def _rotate(value: int, bits: int) -> int:
    value &= _MASK
    return value >> bits | value << 64 - bits & _MASK


def _mix(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47


def _pair(first: int, second: int, factor: int) -> int:
    return _mix((second ^ _mix((first ^ second) * factor)) * factor) * factor & _MASK


def _short(data: bytes) -> int:
    size = len(data)
    factor = _K2 + size * 2
    if size == 0:
        return _K2
    if size < 4:
        low, high = data[0] + (data[size >> 1] << 8), size + (data[-1] << 2)
        return _mix(low * _K2 ^ high * _K0) * _K2
    if size < 8:
        return _pair(size + (_word(data, 0, 4) << 3), _word(data, -4, 4), factor)
    if size <= 16:
        a, b = _word(data, 0) + _K2, _word(data, -8)
        return _pair(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    a, b = _word(data, 0) * (_K1 if size <= 32 else _K2), _word(data, 8)
    c, d = _word(data, -8) * factor, _word(data, -16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _pair(y, a + _rotate(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _pair(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _weak(block: bytes, a: int, b: int) -> tuple[int, int]:
    w, x, y, z = (_word(block, at) for at in range(0, 32, 8))
    b = _rotate(b + a + w + z, 21)
    return a + w + x + y + z & _MASK, b + _rotate(a + w + x + y, 44) + a + w & _MASK


def _long(data: bytes) -> int:
    x, y = 81 * _K2 + _word(data, 0), 81 * _K1 + 113
    z = _mix(y * _K2 + 113) * _K2
    v = w = (0, 0)
    starts = range(0, (len(data) - 1) // 64 * 64, 64)
    for start in (*starts, None):
        if start is not None:
            block, factor, weight = data[start : start + 64], _K1, 1
        else:  # the last 64 bytes are mixed in a little differently
            block, factor, weight = data[-64:], _K1 + ((z & 255) << 1), 9
            first = w[0] + (len(data) - 1 & 63)
            v, w = (v[0] + first, v[1]), (v[0] + 2 * first, w[1])
        x = _rotate(x + y + v[0] + _word(block, 8), 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + _word(block, 48), 42) * factor + v[0] * weight + _word(block, 40)
        z = _rotate(z + w[0], 33) * factor
        v, w = (
            _weak(block, v[1] * factor, x + w[0]),
            _weak(block[32:], z + w[1], y + _word(block, 16)),
        )
        x, z = z, x
    low = _pair(v[0], w[0], factor) + _mix(y) * _K0 + z
    return _pair(low, _pair(v[1], w[1], factor) + x, factor)
