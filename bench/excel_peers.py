"""Turns a workbook into JSON Lines with a peer, or makes it from CSV: excel_peers.py PEER INPUT OUTPUT"""

import csv
import datetime as dt
import sys
from collections.abc import Iterator, Sequence

import orjson

TYPES = {
    **dict.fromkeys(["id", "kwh", "voltage", "price", "quality"], float),
    "day": dt.date.fromisoformat,
    "ts": dt.datetime.fromisoformat,
    "estimated": lambda text: text == "true",
}


def make(source: str, target: str) -> None:
    """XlsxWriter lays a workbook out as Excel does, with shared strings."""
    import xlsxwriter

    with open(source, newline="") as file, xlsxwriter.Workbook(target, {"use_zip64": True}) as book:
        sheet = book.add_worksheet()
        formats = {"day": book.add_format({"num_format": 14}), "ts": book.add_format({"num_format": 22})}
        rows = csv.reader(file)
        names = next(rows)
        sheet.write_row(0, 0, names)
        for y, row in enumerate(rows, 1):
            for x, (name, text) in enumerate(zip(names, row)):
                if text:
                    sheet.write(y, x, TYPES.get(name, str)(text), formats.get(name))


def write(rows: Iterator[Sequence], target: str) -> None:
    names = next(rows)
    with open(target, "wb") as out:
        for row in rows:
            out.write(orjson.dumps(dict(zip(names, row)), option=orjson.OPT_APPEND_NEWLINE))


def with_openpyxl(source: str, target: str) -> None:
    import openpyxl

    write(openpyxl.load_workbook(source, read_only=True, data_only=True).active.iter_rows(values_only=True), target)


def with_calamine(source: str, target: str) -> None:
    from python_calamine import CalamineWorkbook

    sheet = CalamineWorkbook.from_path(source).get_sheet_by_index(0, load_merged_cells=False)
    write(iter(sheet.iter_rows()), target)


{"make": make, "openpyxl": with_openpyxl, "calamine": with_calamine}[sys.argv[1]](*sys.argv[2:])
