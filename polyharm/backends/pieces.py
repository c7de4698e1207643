"""Cutting work into pieces."""


def ceil_div(total: int, size: int) -> int:
    """`total` / `size`, rounded up: how many pieces of `size` it takes to hold `total`."""
    return (total + size - 1) // size


def spans(total: int, most: int) -> list[slice]:
    """Cut range(total) into near-equal slices of at most `most`: one, or an even number for threads to share.

    The cut never depends on the number of threads, so neither does a result.
    """
    if total <= most:
        return [slice(0, total)]
    pairs = ceil_div(total, 2 * most)
    pieces = min(total, 2 * pairs)
    return [slice(total * i // pieces, total * (i + 1) // pieces) for i in range(pieces)]
