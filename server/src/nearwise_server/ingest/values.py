"""Giving columns a type without damaging what they say."""

import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from nearwise_server.model.errors import UserError, quoted
from nearwise_server.model.lists import LIST_TYPE, is_list
from nearwise_server.model.rows import ARROW_TYPES, AttributeType

LIST_SEPARATOR = "; "
type Column = pa.ChunkedArray

# These mean "no value" among numbers. Among text they are text: NA is also Namibia.
_MISSING = r"(?i)^(|-+|–|—|\?|n/?a|n\.a\.|nan|null|none|\\N|#[a-z/0]+[!?]?)$"
_TRUE, _FALSE = ["t", "true", "True", "TRUE"], ["f", "false", "False", "FALSE"]
_PLAIN_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_UNIT = r"[$€£¥₹₩₽%]"
_GROUPING = {".": ",", ",": "."}
_SAMPLE_ROWS = 200


def as_text(column: Column) -> Column | None:
    """None for what has no plain text form, such as bytes and nested records."""
    if pa.types.is_floating(column.type):
        # Tables with gaps hold whole numbers as floats, and 1e+15 is not the id that was meant.
        column = _without_nan(column)
        column = _cast(column, pa.int64()) or column
    elif is_list(column.type):
        items = as_lists(column)
        return None if items is None else _joined(items.combine_chunks())
    return _cast(column, pa.large_string())


def as_lists(column: Column) -> Column | None:
    """None unless each item has a plain text form."""
    return _cast(column, LIST_TYPE)


def text_column(table: pa.Table, name: str) -> Column:
    text = as_text(table[name])
    if text is None:
        raise UserError(f"column {name!r} holds {table[name].type}; it must hold text")
    return text


def map_distinct(column: Column, change: Callable[[str], str | None]) -> Column:
    """Values repeat, so Python sees each only once."""
    encoded = column.combine_chunks().dictionary_encode()
    changed = pa.array(map(change, encoded.dictionary.to_pylist()), pa.large_string())
    return pa.chunked_array([changed.take(encoded.indices)])


def _joined(lists: pa.LargeListArray) -> Column:
    # One null item would make the whole list's text null.
    items = lists.values.fill_null("")
    filled = pa.LargeListArray.from_arrays(lists.offsets, items, mask=lists.is_null())
    return pa.chunked_array([pc.binary_join(filled, pa.scalar(LIST_SEPARATOR, items.type))])


def to_attribute(
    name: str, column: Column, marks: str | None, note: Callable[[str], None]
) -> tuple[str, Column | None]:
    """An attribute's name and values. With decimal `marks`, text may become another type."""
    if is_list(column.type):
        return name, as_lists(column)
    if pa.types.is_boolean(column.type):
        return name, column
    if pa.types.is_floating(column.type):
        return name, _without_nan(column)
    # The cast refuses an integer that a float would round, so it goes on to be text.
    if pa.types.is_integer(column.type) and (numbers := _cast(column, pa.float64())) is not None:
        return name, numbers
    marks = "." if pa.types.is_decimal(column.type) else marks
    text = as_text(column)
    if text is None or marks is None:
        return name, text
    typed = _infer(text, marks, lambda remark: note(f"{name} {remark}"))
    return name, text if typed is None else typed


def is_missing(value: object) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(_MISSING, value))


def without_missing(text: Column) -> Column:
    return pc.if_else(pc.match_substring_regex(text, _MISSING), None, text)


def to_numbers(text: Column, mark: str) -> Column:
    """Null wherever the text is not a number written with this decimal mark."""
    digits = pc.if_else(pc.match_substring_regex(text, _number_pattern(mark)), text, None)
    digits = pc.replace_substring_regex(digits, f"[^0-9eE{mark}-]", "")
    return pc.replace_substring(digits, mark, ".").cast(pa.float64())


def plain_numbers(text: Column) -> Column:
    """Null wherever the text is not a number as programs write them."""
    return pc.if_else(pc.match_substring_regex(text, _PLAIN_NUMBER), text, None).cast(pa.float64())


def any_numbers(text: Column, mark: str) -> Column:
    """For a column that is known to hold amounts, so that even 0870 is one."""
    text = _without_commonest_unit(text)
    return pc.coalesce(to_numbers(text, mark), plain_numbers(text))


def _number_pattern(mark: str) -> str:
    """Leading zeros, a plus, 16 digits and forms like 12E3 are codes, not amounts."""
    point, group = re.escape(mark), f"[{_GROUPING[mark]} '\xa0\u202f]"
    whole = rf"(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}({group}\d{{3}}){{1,4}})"
    return rf"^-?({whole}({point}\d+)?|{point}\d+)([eE][+-]\d{{1,3}})?$"


def _infer(text: Column, marks: str, note: Callable[[str], None]) -> Column | None:
    """Booleans or numbers, if every value is one."""
    if not _could_be_typed(text):
        return None
    encoded = text.combine_chunks().dictionary_encode()
    distinct = without_missing(pa.chunked_array([encoded.dictionary]))
    if pc.all(pc.is_in(distinct.drop_null(), pa.array(_TRUE + _FALSE))).as_py():
        values = pc.if_else(distinct.is_null(), None, pc.is_in(distinct, pa.array(_TRUE)))
    else:
        values = _infer_numbers(distinct, marks, note)
    return None if values is None else values.take(encoded.indices)


def _could_be_typed(text: Column) -> bool:
    sample = without_missing(text.drop_null().slice(0, _SAMPLE_ROWS))
    wordy = pc.match_substring_regex(sample, r"\pL{2}").fill_null(False)
    wordy = pc.and_not(wordy, pc.is_in(sample, pa.array(_TRUE + _FALSE)))
    return bool(pc.sum(wordy, min_count=0).as_py() * 2 < len(sample))


def _infer_numbers(distinct: Column, marks: str, note: Callable[[str], None]) -> Column | None:
    present = len(distinct) - distinct.null_count
    if not present:
        return None
    text, units = _units(distinct)
    # Amounts in two currencies cannot be compared.
    if len(units) == 1:
        text = _without_unit(text, units[0])
    readings = [to_numbers(text, mark) for mark in marks]
    whole = [numbers for numbers in readings if numbers.null_count == distinct.null_count]
    if not whole:
        best = min(readings, key=lambda numbers: numbers.null_count)
        if (len(best) - best.null_count) * 2 >= present:
            odd = distinct.filter(best.is_null()).drop_null()[0].as_py()
            note(f"is text, because {quoted(odd)} is not a plain number")
        return None
    if len(whole) > 1 and (at := pc.index(pc.equal(*whole), False).as_py()) >= 0:
        value, number = quoted(distinct[at].as_py()), whole[0][at].as_py()
        note(f"has {value}, read as {number:.15g}; if that is wrong, use --decimal '{marks[1]}'")
    return whole[0]


def first_misfit(column: Column, wanted: AttributeType) -> int:
    """The row of the first value that keeps a column from being of another type, `wanted`."""
    misfits = column.is_valid()
    if column.type == ARROW_TYPES[AttributeType.TEXT]:
        text = without_missing(column)
        fitting = [pc.is_in(text, pa.array(_TRUE + _FALSE))]
        if wanted is AttributeType.NUMBER:
            text = _without_commonest_unit(text)
            fitting = [to_numbers(text, mark).is_valid() for mark in _GROUPING]
        odd = pc.and_not(text.is_valid(), max(fitting, key=lambda fits: pc.sum(fits).as_py()))
        misfits = odd if pc.any(odd).as_py() else misfits
    return int(pc.index(misfits, True).as_py())


def _units(text: Column) -> tuple[Column, list[str]]:
    """The text in its normal form, and its signs of currency or per cent, the commonest first."""
    text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "−", "-")
    found = pc.struct_field(pc.extract_regex(text, f"(?P<unit>{_UNIT})"), 0).drop_null()
    counts = sorted(pc.value_counts(found).to_pylist(), key=lambda unit: -unit["counts"])
    return text, [unit["values"] for unit in counts]


def _without_commonest_unit(text: Column) -> Column:
    text, units = _units(text)
    return _without_unit(text, units[0]) if units else text


def _without_unit(text: Column, unit: str) -> Column:
    return pc.replace_substring_regex(text, f"^(-?)[{unit}] ?| ?[{unit}]$", r"\1")


def _without_nan(column: Column) -> Column:
    column = column.cast(pa.float64())
    return pc.if_else(pc.is_nan(column), None, column)


def _cast(column: Column, arrow_type: pa.DataType) -> Column | None:
    try:
        return column.cast(arrow_type)
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        return None
