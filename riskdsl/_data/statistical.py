"""Reads the files of Stata, SAS and SPSS."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from riskdsl._data.date_formats import dated_cells, meaning_of
from riskdsl._data.table import Cells, Distinct
from riskdsl._diagnostics import mistake, needing_extra
from riskdsl._ir.expr import Scalar, spell_number
from riskdsl._ir.spec import ReadOptions

# By suffix: the program that writes such a file, and pyreadstat's function for it.
FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
}
# A transport file does not state how many rows it has, but it is made of records of this size.
_XPT_RECORD_BYTES = 80


def read_dataset(path: Path, options: ReadOptions) -> tuple[list[str], list[Cells]]:
    """Codes that the file declares missing are empty cells."""
    with needing_extra("stats"):
        import pyreadstat
    program, function = FORMATS[path.suffix.lower()]
    if function == "read_xport" and path.stat().st_size % _XPT_RECORD_BYTES:
        raise mistake("unreadable-data", f"{path.name} cannot be read as a SAS file: it ends in the middle of a record")
    try:
        with path.open("rb") as file:
            # pyreadstat knows only some formats of dates, and would wrap a duration at 24 hours.
            columns, about = getattr(pyreadstat, function)(
                file, output_format="dict", encoding=options.encoding, disable_datetime_conversion=True
            )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        hint = None
        if isinstance(error, UnicodeError) or "encoding" in str(error):
            hint = f'state its encoding: `data "{path.name}" (encoding = "windows-1252")` or `--encoding windows-1252`'
        raise mistake(
            "unreadable-data", f"{path.name} cannot be read as a {program} file: {error}", hint=hint
        ) from None
    if not columns:
        raise mistake("empty-data", f"{path.name} is empty")
    block = []
    for name, values in columns.items():
        array = pa.array(values, from_pandas=True)
        meaning = meaning_of(program, about.original_variable_types.get(name) or "")
        if meaning and not pa.types.is_string(array.type):
            block.append(dated_cells(np.array(values, dtype=np.float64), meaning))
            continue
        if about.readstat_variable_types[name] == "float" and pa.types.is_floating(array.type):
            array = array.cast(pa.float32())  # as it is stored, so that 0.1 is not 0.10000000149
        block.append(_labelled(Cells.of(array), about.variable_value_labels.get(name)))
    return list(columns), block


def _labelled(cells: Cells, labels: Mapping[Scalar, str] | None) -> Cells:
    if not labels:
        return cells
    by_code = {code.strip() if isinstance(code, str) else spell_number(code): text for code, text in labels.items()}
    texts = [by_code.get(code, "") if code else "" for code in cells.distinct.texts()]
    return replace(cells, labels=Distinct(pa.array(texts, pa.string())))
