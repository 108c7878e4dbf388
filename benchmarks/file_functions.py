"""The file functions at a usual size and at ten times that, and a workbook beside openpyxl's read-only mode."""

import contextlib
import random
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import openpyxl
import xlsxwriter
from features import INTERFACES, Workload, create_sampler, measure_rows
from growth import Sampler
from mcp_peers import WORDS
from rows import print_table

HEADER = ["File function", "Agent", "`ReplSession`", "`jsrepl run`", "`jsrepl mcp`", "openpyxl"]
WORKBOOK_NAME = "data.xlsx"


def prepare_read_file(directory: Path, size: int) -> Workload:
    generator = random.Random(size)
    text = "".join(f"{index:07} née {' '.join(generator.choices(WORDS, k=4))}\n" for index in range(size // 45))
    (directory / "data.txt").write_bytes(text.encode())
    return Workload("`${(await readFile('/data.txt')).length} characters`", f"{len(text)} characters")


def prepare_write_rows(extension: str, _: Path, row_count: int) -> Workload:
    code = f"""await writeRows("/out.{extension}", Array.from({{ length: {row_count} }}, (_, n) => (
        {{ id: `0${{n}}`, name: `item ${{n % 499}}`, price: n / 8, paid: n % 3 === 0 }})))"""
    return Workload(code, "Updated file")


def prepare_list_files(directory: Path, file_count: int) -> Workload:
    (directory / "logs").mkdir()
    for index in range(file_count):
        (directory / "logs" / f"{index}.log").touch()
    return Workload("`${(await listFiles('/logs')).length} files`", f"{file_count} files")


def prepare_workbook(directory: Path, row_count: int) -> Workload:
    generator = random.Random(row_count)
    with xlsxwriter.Workbook(directory / WORKBOOK_NAME) as workbook:
        sheet, date_format = workbook.add_worksheet(), workbook.add_format({"num_format": "yyyy-mm-dd"})
        sheet.write_row(0, 0, ["id", "name", "note", "count", "price", "day"])
        for index in range(1, row_count + 1):
            name, note = generator.choice(WORDS), " ".join(generator.choices(WORDS, k=2))
            sheet.write_row(index, 0, [f"{index:07}", name, note, index % 9, round(generator.random() * 900, 2)])
            sheet.write_number(index, 5, 45_000 + index % 700, date_format)
    return Workload(f"`${{(await readRows('/{WORKBOOK_NAME}')).length}} rows`", f"{row_count} rows")


@contextlib.contextmanager
def open_in_openpyxl(_: Workload, directory: Path) -> Iterator[Sampler | None]:
    """Times reading the values into tuples, which is less work than `readRows` does."""

    def read_values() -> tuple[object, ...]:
        workbook = openpyxl.load_workbook(directory / WORKBOOK_NAME, read_only=True, data_only=True)
        rows = list(workbook.active.values)
        workbook.close()
        return rows[0]

    yield create_sampler(read_values, "price") if (directory / WORKBOOK_NAME).exists() else None


WORKLOADS = [
    ("`readFile`, 2 MB", prepare_read_file, 2_000_000),
    ("`writeRows` to .csv, 5,000 rows", partial(prepare_write_rows, "csv"), 5000),
    ("`writeRows` to .xlsx, 5,000 rows", partial(prepare_write_rows, "xlsx"), 5000),
    ("`listFiles`, 500 files", prepare_list_files, 500),
    ("`readRows` of .xlsx, 10,000 rows", prepare_workbook, 10_000),
]


if __name__ == "__main__":
    print_table(HEADER, measure_rows(WORKLOADS, [*INTERFACES, open_in_openpyxl]))
