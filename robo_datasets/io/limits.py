"""Bounds on what an input file may ask for. Each lies well above anything real."""

from robo_datasets.errors import BadEpisode

MAX_FRAME_PIXELS = 8192 * 8192
MAX_RECORD_BYTES = 2**31 - 1  # protobuf's own limit
MAX_COLUMN_BYTES = 2**31  # one numeric series of one episode, decompressed
MAX_JSON_BYTES = 2**30
MAX_TABLE_BYTES = 2**28  # of a CSV file or other table in text
MAX_TABLE_LINE = 2**20  # characters
MAX_CELLS = 2**25  # the values of a table in text, or of nested lists, each of which is a Python object at first
MAX_KEYS = 2**14  # the columns of a table, or the named values of one file or of one step in it
MAX_INFLATION = 200  # how many times their compressed size the objects or texts in an npz file may take
MAX_TEXT_BYTES = 2**24  # an instruction, or its copies at every step
MAX_NESTING = 32
MAX_LINKED_GROUPS = 1000  # the HDF5 groups that are met again under another name
MAX_SIDE_FILE_BYTES = 2**27
MAX_DEFINITION_BYTES = 2**20  # of a bag's type of message
MAX_GRID_STEPS = 10_000_000  # of a bag
MAX_ADDED_VALUES = 2**14  # a step, by which a profile's columns may be wider than the fields that they use
MAX_TASKS = 10_000_000
MIN_FPS, MAX_FPS = 0.01, 10_000


def check_frame_size(name: str, height: int, width: int) -> None:
    if not 0 < height * width <= MAX_FRAME_PIXELS:
        raise BadEpisode(f"{name} has {height}x{width} frames; expected 1 to {MAX_FRAME_PIXELS} pixels")


def check_column_size(name: str, size: int) -> None:
    if size > MAX_COLUMN_BYTES:
        raise BadEpisode(f"{name} would take {size} bytes in memory; the limit is {MAX_COLUMN_BYTES}")
