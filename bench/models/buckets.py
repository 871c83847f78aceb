"""Sizes to which a GPU's attention is padded, so that a run has few shapes for its kernels to be planned for."""

import math

KEY_STEP, FEWEST_ROWS = 128, 4


def key_bucket(columns: int) -> int:
    """The next multiple of 128; past 1,024 columns, of a step that adds under a quarter."""
    step = max(KEY_STEP, (1 << (columns - 1).bit_length()) // 8)
    return math.ceil(columns / step) * step


def row_bucket(rows: int, batch: int) -> int:
    """A power of 4 while that is a quarter of the batch at most, else whole batches; lookahead may need several.

    The whole batch's cache is read where it lies. Fewer rows' must be copied first, which triples their traffic.
    """
    few = FEWEST_ROWS
    while few < rows:
        few *= 4
    return few if 4 * few <= batch else math.ceil(rows / batch) * batch
