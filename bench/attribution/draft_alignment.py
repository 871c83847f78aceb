"""Lines up the words of a text's drafts with those of its last, without the model's tokenizer."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import takewhile

WINDOW = 64  # words that difflib sees at once. Its cost is worse than quadratic in this, and so linear in a draft
SHORTEST_ENDING = 4  # a growing text ends in the same few words by chance

Words = Sequence[str | None]  # None is a mask
Pairs = list[tuple[int, int]]


def aligned(drafts: Sequence[Words]) -> list[list[str | None]]:
    """For each draft, the word that it shows at each position of the last draft, or None.

    Each draft is paired with the next, so a word keeps its position for as long as it stays.
    A word for which the last draft has no room is left out.
    """
    later, size = drafts[-1], len(drafts[-1])
    places: list[int | None] = list(range(size))
    rows = []
    for draft in reversed(drafts):
        inherited: list[int | None] = [None] * len(draft)
        for own, theirs in _pairs(draft, later):
            inherited[own] = places[theirs]
        later, places = draft, _with_free_places(inherited, size)
        row: list[str | None] = [None] * size
        for word, place in zip(draft, places, strict=True):
            if place is not None:
                row[place] = word
        rows.append(row)
    return rows[::-1]


def _with_free_places(places: list[int | None], size: int) -> list[int | None]:
    """A word with no partner takes the position after its neighbour's, if that is free."""
    taken, following = set(places), 0
    filled: list[int | None] = []
    for place in places:
        if place is None and following < size and following not in taken:
            place = following
        if place is not None:
            following = place + 1
        filled.append(place)
    return filled


def _pairs(earlier: Words, later: Words) -> Iterator[tuple[int, int]]:
    """The indices of the words that stand in each other's place, whether equal or not."""
    start = _common_start(earlier, later)
    ending = _common_start(earlier[start:][::-1], later[start:][::-1])
    if ending < SHORTEST_ENDING:
        ending = 0
    own_stop, their_stop = len(earlier) - ending, len(later) - ending

    yield from zip(range(start), range(start), strict=True)
    own = theirs = start
    while own < own_stop and theirs < their_stop:
        first, second = earlier[own : min(own + WINDOW, own_stop)], later[theirs : min(theirs + WINDOW, their_stop)]
        is_last = own_stop - own <= WINDOW and their_stop - theirs <= WINDOW
        for left, right in _window_pairs(first, second):
            yield own + left, theirs + right
            if not is_last and max(left, right) >= WINDOW // 2:  # the next window sees the rest with what follows it
                break
        if is_last:
            break
        own, theirs = own + left + 1, theirs + right + 1
    yield from zip(range(own_stop, len(earlier)), range(their_stop, len(later)), strict=True)


def _common_start(first: Words, second: Words) -> int:
    return sum(takewhile(bool, (one == other for one, other in zip(first, second, strict=False))))


def _window_pairs(first: Words, second: Words) -> Pairs:
    """Word by word, unless a shift saves edits. difflib alone would shift a whole line to match one common word."""
    straight = [(index, index) for index in range(min(len(first), len(second)))]
    shifted: Pairs = []
    for _, start, stop, other_start, other_stop in SequenceMatcher(_is_mask, first, second, False).get_opcodes():
        shifted += zip(range(start, stop), range(other_start, other_stop), strict=False)

    def edits(pairs: Pairs) -> int:
        unpaired = len(first) + len(second) - 2 * len(pairs)
        return unpaired + sum(first[left] != second[right] for left, right in pairs)

    return min(straight, shifted, key=edits)


def _is_mask(word: str | None) -> bool:
    return word is None
