"""Between `int` and `float`, where that changes no digit."""

from ._values import Error


def as_float(whole: int, path: str) -> float:
    if (nearest := float(whole)) == whole:
        return nearest
    import decimal

    # JavaScript writes a large float as its shortest digits and then zeros.
    if decimal.Decimal(repr(nearest)) == whole:
        return nearest
    raise Error.invalid(path, "a float cannot hold this integer")


def as_int(whole: float, path: str) -> int:
    if abs(whole) >= 2**53:
        raise Error.invalid(path, "write an integer of this size in full, since a float has lost its last digits")
    return int(whole)
