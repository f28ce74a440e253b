"""Plants faults in the files of an output, for `verify` to find."""

import json

import pyarrow as pa
import pyarrow.parquet as pq


def edit(name, change):
    """Gives a function that changes a folder's JSON file, or the rows of its parquet or JSON Lines file."""

    def plant(root):
        if name.endswith(".parquet"):
            table = pq.read_table(root / name)
            change(rows := table.to_pylist())
            pq.write_table(pa.Table.from_pylist(rows, table.schema), root / name)
        elif name.endswith(".jsonl"):
            change(rows := [json.loads(line) for line in (root / name).read_text().splitlines()])
            (root / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            change(value := json.loads((root / name).read_text()))
            (root / name).write_text(json.dumps(value))

    return plant
