"""Keeps the cells of a workbook that Calamine reads as empty or as 0, where they would pass for data.

They are formulas that were never worked out, and in an .ods file errors such as #DIV/0!, which become their text.
"""

import io
import re
import zipfile

UNCALCULATED = "=(a formula without a value)"

# Some writers give every tag a namespace prefix, as in <x:c>.
_XLSX_FORMULA = re.compile(
    rb"<(\w+:|)c\b([^<>]*)>\s*<\1f\b[^<>]*(?:/>|>[^<>]*</\1f>)\s*(<\1v\s*/>|<\1v>([^<>]*)</\1v>)?\s*</\1c>"
)
_XLSX_TYPE = re.compile(rb"""\st=["'](\w+)["']""")
_XLSX_ASKS_TO_CALCULATE = re.compile(rb"""fullCalcOnLoad=["'](1|true)""")
_ODS_CELL = re.compile(rb"<table:table-cell\b([^<>]*?)(/?)>")
_ODS_VALUE = re.compile(rb' (office|calcext):(value-type|value|string-value)="[^"]*"')
_ODS_DURATION = re.compile(rb' office:time-value="(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?"')
_SECONDS_IN = (86_400, 3_600, 60, 1)


def with_lost_cells_as_text(content: bytes) -> io.BytesIO:
    """A copy of an .xlsx or .ods file."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as book, zipfile.ZipFile(copy, "w") as target:
        # A library that writes formulas stores 0 for each, and asks the spreadsheet to work them out.
        settings = book.read("xl/workbook.xml") if "xl/workbook.xml" in book.namelist() else b""
        zeros_are_stale = bool(_XLSX_ASKS_TO_CALCULATE.search(settings))
        for name in book.namelist():
            part = book.read(name)
            if name == "content.xml":
                part = _ODS_CELL.sub(_ods_cell, part)
            elif name.startswith("xl/"):
                part = _XLSX_FORMULA.sub(lambda cell: _xlsx_formula(cell, zeros_are_stale), part)
            target.writestr(name, part)
    copy.seek(0)
    return copy


def _xlsx_formula(cell: re.Match[bytes], zeros_are_stale: bool) -> bytes:
    prefix, attributes, value_tag, value = cell.groups()
    is_stale = zeros_are_stale and value == b"0"
    is_text = value_tag and _XLSX_TYPE.findall(attributes) == [b"str"]  # which may well be empty
    if is_text or (value and not is_stale):
        return cell[0]
    text = b"<%bv>%b</%bv>" % (prefix, UNCALCULATED.encode(), prefix)
    return b'<%bc%b t="str">%b</%bc>' % (prefix, _XLSX_TYPE.sub(b"", attributes), text, prefix)


def _ods_cell(cell: re.Match[bytes]) -> bytes:
    attributes, closing = cell.groups()
    if b'value-type="error"' in attributes:
        value = b'office:value-type="string"'  # the text inside the cell then counts
    elif b"table:formula=" in attributes and b"value-type=" not in attributes and closing:
        value = b'office:value-type="string" office:string-value="%b"' % UNCALCULATED.encode()
    elif duration := _ODS_DURATION.search(attributes):
        # Calamine would give a clock time below 24 hours, and text above.
        sign, *counts = duration.groups()
        seconds = sum(float(count or 0) * unit for count, unit in zip(counts, _SECONDS_IN, strict=True))
        value = b'office:value-type="float" office:value="%b%r"' % (sign, round(seconds * 1e6) / (_SECONDS_IN[0] * 1e6))
        attributes = attributes.replace(duration[0], b"")
    else:
        return cell[0]
    return b"<table:table-cell %b%b%b>" % (value, _ODS_VALUE.sub(b"", attributes), closing)
