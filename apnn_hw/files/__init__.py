"""Reading users' tables and writing results, without misreading or damaging either."""

from apnn_hw.files.foreign import is_table_path
from apnn_hw.files.grid import Grid
from apnn_hw.files.reading import Table, read_table, read_text, read_toml
from apnn_hw.files.writing import refuse_overwrite, replacing, together, write_csv, write_text

__all__ = [
    "Grid",
    "Table",
    "is_table_path",
    "read_table",
    "read_text",
    "read_toml",
    "refuse_overwrite",
    "replacing",
    "together",
    "write_csv",
    "write_text",
]
