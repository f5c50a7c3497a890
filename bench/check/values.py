"""Makes values from different engines comparable."""

import math
from collections.abc import Hashable
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa

Row = tuple[object, ...]

# Adding 10^8 doubles in another order moves the sum by less than this, relatively; and a sum
# that should cancel to zero is left within this, absolutely.
TOLERANCE = 1e-9
# A quotient of decimals has at least this many places.
QUOTIENT_PLACES = 4


def rows_of(table: pa.Table) -> list[Row]:
    """Convert by position, since the names of columns may repeat."""
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def canonical(value: object) -> Hashable:
    """Drop what only reflects a choice of type: a zone, a date's lack of a time, a container."""
    match value:
        case datetime():
            return value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        case date():
            return datetime.combine(value, time())
        case float() if math.isnan(value):
            # Tuples compare by identity first, so one shared NaN equals itself.
            return math.nan
        case list() | tuple():
            return tuple(map(canonical, value))
        case dict():
            return tuple(map(canonical, value.items()))
    return value


def close(left: object, right: object) -> bool:
    """Compare two canonical values of a floating-point column."""
    if left is right:
        return True
    if isinstance(left, int | float | Decimal) and isinstance(right, int | float | Decimal):
        slack = max(TOLERANCE, _last_place(left), _last_place(right))
        return math.isclose(left, right, rel_tol=TOLERANCE, abs_tol=slack)
    return False


def _last_place(number: object) -> float:
    """Say how much a decimal quotient, which is cut off after its last digit, can have lost."""
    places = -int(number.as_tuple().exponent) if isinstance(number, Decimal) else 0
    return 10.0**-places if places >= QUOTIENT_PLACES else 0.0
