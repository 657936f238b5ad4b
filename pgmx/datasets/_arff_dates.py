"""Dates, read by a pattern of Java's SimpleDateFormat.

`strptime` silently differs from Java: in the century of a short year, in the year of a
pattern that has none, and in taking ``.5`` for 500 ms.
"""

import re
from datetime import UTC, date, datetime

_MONTHS = "january february march april may june july august september october november december"
_TEXT_FIELDS = {"a": "[ap]m", "E": "[a-z]{3,9}", "MMM": "[a-z]{3,9}"}
_TEXT_FIELDS |= dict.fromkeys("ZX", r"z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|utc|gmt")
_NUMERIC_FIELDS = "yMdHhmsS"


class DatePattern:
    def __init__(self, pattern: str):
        self.pattern = pattern
        pieces = [match[0] for match in re.finditer(r"(?:'[^']*')+|([A-Za-z])\1*|.", pattern)]
        self._fields = [piece for piece in pieces if re.match("[A-Za-z]", piece)]
        letters = [field[0] for field in self._fields]
        if len(set(letters)) < len(letters):
            raise ValueError(f"the date pattern {pattern!r} has a field twice")
        self._regex = re.compile("".join(map(self._translate, pieces, [*pieces[1:], " "])), re.I)
        self.has_zone = "Z" in letters or "X" in letters

    def _translate(self, piece: str, following: str) -> str:
        letter = piece[0]
        if letter == "'":
            return re.escape("'" if piece == "''" else piece[1:-1].replace("''", "'"))
        if not re.match("[A-Za-z]", letter):
            return re.escape(piece)
        if words := _TEXT_FIELDS.get(piece[:3], _TEXT_FIELDS.get(letter)):
            return f"(?P<{letter}>{words})"
        if letter not in _NUMERIC_FIELDS:
            raise ValueError(f"{piece!r} in the date pattern {self.pattern!r} is not supported")
        # The count of letters matters only where two numbers touch.
        touches = following[0] in _NUMERIC_FIELDS and not following.startswith("MMM")
        return rf" ?(?P<{letter}>\d{{{len(piece) if touches else '1,4'}}})"

    def milliseconds(self, text: str) -> int:
        """Since 1970. Raises ValueError for text that is no such date."""
        if not (match := self._regex.fullmatch(text)):
            raise ValueError(text)
        found = {letter: value.lower() for letter, value in match.groupdict().items()}
        number = {letter: int(value) for letter, value in found.items() if value.isdecimal()}
        year, day = number.get("y", 1970), number.get("d", 1)
        month = number["M"] if "M" in number else _month_number(found.get("M", "jan"))
        if ("y" in self._fields or "yy" in self._fields) and len(found["y"]) == 2:
            year = _full_year(year, month, day)
        if not 1 <= number.get("h", 12) <= 12:
            raise ValueError(text)
        hour = number.get("H", number.get("h", 0) % 12 + 12 * (found.get("a") == "pm"))
        offset = found.get("Z", found.get("X", "")).lstrip("utcgmz")
        zone = datetime.fromisoformat(f"2000-01-01T00:00{offset}").tzinfo if offset else UTC
        minute, second, milli = (number.get(letter, 0) for letter in "msS")
        moment = datetime(year, month, day, hour, minute, second, 1000 * milli, zone)
        return round(1000 * moment.timestamp())


def _month_number(name: str) -> int:
    months = [month[:3] if len(name) == 3 else month for month in _MONTHS.split()]
    return months.index(name) + 1


def _full_year(short_year: int, month: int, day: int) -> int:
    """Java's rule: the date lies between 80 years before today and 20 years after."""
    today = date.today()
    earliest = (today.year - 80, today.month, today.day)
    year = earliest[0] // 100 * 100 + short_year
    return year + 100 * ((year, month, day) < earliest)
