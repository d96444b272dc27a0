"""Callbacks for the `callbacks` setting. Name them as `training.watchers.name`."""

import json
from pathlib import Path


def write_row(row):
    with Path("rows.jsonl").open("a") as file:
        print(json.dumps(row), file=file)


def stop_at_32(row):
    return row["step"] < 32
