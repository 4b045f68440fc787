"""Writes the workbooks beside it, and the same table as CSV. Needs openpyxl, XlsxWriter, msoffcrypto-tool and LibreOffice."""

import csv
import datetime as dt
import os
import shutil
import subprocess
import tempfile

import openpyxl
import xlsxwriter
from msoffcrypto.format.ooxml import OOXMLFile
from openpyxl.utils.datetime import CALENDAR_MAC_1904

os.chdir(os.path.dirname(os.path.abspath(__file__)))

ROWS = [
    ["Meter readings, June 2026"],
    [],
    ["meter", "site", "day", "read at", "shift", "kwh", "count", "estimated", "note"],
    ["007", "Köln", dt.date(2026, 6, 13), dt.datetime(2026, 6, 13, 8, 0, 1), dt.time(6, 30), 1.1, 12, True, 'say "hi", twice'],
    ["1e5", "R&D <lab>", dt.date(2024, 2, 29), dt.datetime(2026, 6, 14), dt.time(23, 59, 59), 1.234, -3, False, "two\nlines"],
    ["00420", "東京 🗼", dt.date(1969, 12, 31), dt.datetime(1999, 12, 31, 23, 59, 59), dt.time(0, 0), 1e-7, 0, False, None],
    ["12", " padded ", None, dt.datetime(2026, 1, 2, 3, 4, 5), dt.time(12, 0), 1234567.891, 123456789012345, True, "NA"],
    ["Total", None, None, None, None, 1234570.2250001],
]


def with_openpyxl(name: str, rows: list, epoch: dt.datetime | None = None, **options: bool) -> None:
    book = openpyxl.Workbook(**options)
    book.epoch = epoch or book.epoch
    sheet = book.create_sheet("Readings")
    for row in rows:
        sheet.append(row)
    book.save(name)


def with_xlsxwriter(name: str, rows: list) -> None:
    formats = {dt.date: "dd/mm/yyyy", dt.datetime: "d mmm yy hh:mm", dt.time: "h:mm AM/PM"}
    with xlsxwriter.Workbook(name) as book:
        sheet = book.add_worksheet("Readings")
        for y, row in enumerate(rows):
            for x, value in enumerate(row):
                sheet.write(y, x, value, book.add_format({"num_format": formats.get(type(value), "General")}))


def with_libreoffice(source: str, name: str) -> None:
    extension = name.split(".")[-1]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["soffice", "--headless", "--convert-to", extension, "--outdir", folder, source], check=True)
        shutil.move(os.path.join(folder, os.listdir(folder)[0]), name)


with open("readings.csv", "w", newline="", encoding="utf-8") as file:
    text = [["1e-7" if value == 1e-7 else value for value in row + [None] * (9 - len(row))] for row in ROWS]
    csv.writer(file, lineterminator="\n").writerows(text)

with_openpyxl("openpyxl.xlsx", ROWS)
with_openpyxl("openpyxl-1904.xlsx", ROWS, CALENDAR_MAC_1904)
with_openpyxl("openpyxl-iso.xlsx", ROWS, write_only=True, iso_dates=True)
with_xlsxwriter("xlsxwriter.xlsx", ROWS)
for extension in ["xlsx", "xlsm", "xls", "ods"]:
    with_libreoffice("openpyxl.xlsx", f"libreoffice.{extension}")

FORMULAS = [["net", "gross", "label"], [10, "=A2*1.19", '=TEXT(A2,"000")'], [0, "=A3*1.19", '=""']]
with_openpyxl("formulas-openpyxl.xlsx", FORMULAS)
with_xlsxwriter("formulas-xlsxwriter.xlsx", FORMULAS)
with_libreoffice("formulas-openpyxl.xlsx", "formulas-libreoffice.xlsx")

with open("openpyxl.xlsx", "rb") as plain, open("locked.xlsx", "wb") as locked:
    OOXMLFile(plain).encrypt("sample", locked)
