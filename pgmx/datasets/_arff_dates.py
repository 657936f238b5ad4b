"""Dates, read by a pattern of Java's SimpleDateFormat.

`strptime` differs from Java without a word: in the century of a short year, in the year of a
pattern that has none, and in taking ``.5`` for 500 ms.
"""

import re
from datetime import UTC, date, datetime

_MONTHS = "january february march april may june july august september october november december"
_WORDS = {"a": "[ap]m", "E": "[a-z]{3,9}", "MMM": "[a-z]{3,9}"}
_WORDS |= dict.fromkeys("ZX", r"z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|utc|gmt")
_NUMBERS = "yMdHhmsS"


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
        if words := _WORDS.get(piece[:3], _WORDS.get(letter)):
            return f"(?P<{letter}>{words})"
        if letter not in _NUMBERS:
            raise ValueError(f"{piece!r} in the date pattern {self.pattern!r} is not supported")
        # The count of letters matters only where two numbers touch.
        touches = following[0] in _NUMBERS and not following.startswith("MMM")
        return rf" ?(?P<{letter}>\d{{{len(piece) if touches else '1,4'}}})"

    def milliseconds(self, text: str) -> int:
        """Since 1970. Raises ValueError for text that is no such date."""
        if not (match := self._regex.fullmatch(text)):
            raise ValueError(text)
        found = {letter: value.lower() for letter, value in match.groupdict().items()}
        number = {letter: int(value) for letter, value in found.items() if value.isdecimal()}
        year, day = number.get("y", 1970), number.get("d", 1)
        names = [name[:n] for n in (3, None) for name in _MONTHS.split()]
        month = number["M"] if "M" in number else names.index(found.get("M", "jan")) % 12 + 1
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


def _full_year(short_year: int, month: int, day: int) -> int:
    """Java's rule: the date lies between 80 years before today and 20 years after."""
    today = date.today()
    earliest = (today.year - 80, today.month, today.day)
    year = earliest[0] // 100 * 100 + short_year
    return year + 100 * ((year, month, day) < earliest)
