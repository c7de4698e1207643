"""Chooses the levels of a category. They are saved with the model, so identifiers must not be among them."""

import warnings
from collections import Counter
from typing import Any

from .column import Column, digest_of

#: A column's commonest levels get an indicator each, if they have enough rows to learn from.
MOST_INDICATORS = 30


def category_of_text(name: Any, counts: Counter[str], more_to_come: bool) -> Column:
    """The category of a column of text, from the rows that each text has. Letter case makes no difference."""
    merged = counts.copy()
    commonest: dict[str, str] = {}
    for text, times in counts.most_common():
        level = commonest.setdefault(text.casefold(), text)
        if level != text:
            merged[level] += times
            del merged[text]
    if len(merged) < len(counts):
        respelled = next(text for text in counts if text not in merged)
        warnings.warn(
            f"Column {name!r} of X has levels that differ only in case, and {respelled!r} is read as "
            f"{commonest[respelled.casefold()]!r}. To keep them apart, give the column a categorical dtype.",
            stacklevel=2,
        )
    return _category(name, _storable(merged), merged, more_to_come)


def category_of_dtype(
    name: Any, counts: Counter[str], listed: list[str], is_ordered: bool, more_to_come: bool
) -> Column:
    """The category of a column whose dtype lists its levels. A short or ordered list holds no identifiers."""
    is_short = len(listed) <= MOST_INDICATORS
    if is_ordered and len(listed) > 2 and (is_short or not mostly_single(counts)):
        return Column("category", tuple(level for level in listed if level), is_ordered=True)
    if is_short and more_to_come:
        return _category(name, {*listed, *counts}, counts, more_to_come)
    levels = set(counts) if is_short and not mostly_single(counts) else _storable(counts)
    return _category(name, levels, counts, more_to_come)


def mostly_single(counts: Counter[str]) -> bool:
    """Whether most of the cells that are not gaps occur once only."""
    return 2 * sum(times == 1 for times in counts.values()) > counts.total() - counts[""]


def _storable(counts: Counter[str]) -> set[str]:
    """What occurs once may be a name or an address. Among identifiers it is dropped, and among levels disguised."""
    repeated = {text for text, times in counts.items() if times > 1 or not text}
    if mostly_single(counts):
        return repeated
    return repeated | {digest_of(text) for text in counts.keys() - repeated}


def _category(name: Any, levels: set[str], counts: Counter[str], more_to_come: bool) -> Column:
    """Its levels are sorted, so that the order of the rows doesn't matter."""
    if more_to_come and not any(levels):
        advice = (
            "and the first call of partial_fit fixes what a column is. "
            "Give it a numeric dtype, or a categorical one that lists its levels."
        )
        if not any(counts):
            raise ValueError(f"Column {name!r} of X has only gaps, {advice}")
        warnings.warn(f"Column {name!r} of X is left out: none of its text repeats, {advice}", stacklevel=2)
    if not levels or (len(counts) == 1 and not more_to_come):
        return Column("unused")
    return Column("category", tuple(sorted(levels, key=lambda level: (level.casefold(), level))))
