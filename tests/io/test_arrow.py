"""Our reading of Arrow's buffers, against Arrow's own."""

import numpy as np
import pyarrow as pa
import pytest

from robo_datasets.io.arrow import to_numpy

KINDS = [pa.list_, pa.large_list, lambda item: pa.list_(item, 2)]


@pytest.mark.parametrize("outer", KINDS)
@pytest.mark.parametrize("inner", KINDS)
def test_a_slice_of_nested_lists_gives_its_own_numbers(outer, inner):
    values = np.arange(20.0).reshape(5, 2, 2)
    column = pa.chunked_array([pa.array(values.tolist(), outer(inner(pa.float64())))])
    assert to_numpy(column[1:4]).tolist() == values[1:4].ravel().tolist()


@pytest.mark.parametrize(
    ("rows", "kind", "message"),
    [
        ([[1], [1, 2]], pa.list_(pa.int8()), "differ in length"),
        ([[1], None], pa.list_(pa.int8(), 1), "empty values"),
        ([[1], [None]], pa.list_(pa.int8()), "empty values"),
        ([["a"]], pa.list_(pa.string()), "string"),
    ],
)
def test_anything_else_is_refused(rows, kind, message):
    with pytest.raises(ValueError, match=message):
        to_numpy(pa.chunked_array([pa.array(rows, kind)]))
