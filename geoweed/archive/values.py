"""The keys of a workflow, and their values as people type them in YAML or in a table."""

import datetime
import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import yaml

from geoweed import storage
from geoweed.errors import GeoweedError
from geoweed.tables import column_key, parse_number, unit_in

MAX_BYTES = 4 << 20
_NO = ("false", "no", "off", "0")
_OTHER_LENGTH = re.compile(r"([cmk]m|ft|feet|foot|in|inch|inches|yd|yards?)(/px)?")


@dataclass(frozen=True)
class Value:
    """Text, a list of values or a mapping to them, and where it was typed. YAML's own guesses at types are not used."""

    content: str | list[Value] | dict[str, Value]
    place: str
    folder: str
    key: str = ""
    unit: str = ""
    """What stood in brackets after the key."""

    def fail(self, problem: str) -> NoReturn:
        raise GeoweedError(storage.redact(f"{self.place}: {self.key + ': ' if self.key else ''}{problem}"))

    def text(self) -> str:
        if not isinstance(self.content, str):
            self.fail("expected a single value")
        return self.content.strip()

    def items(self) -> list[Value]:
        return [replace(item, unit=self.unit) for item in self.content] if isinstance(self.content, list) else [self]

    def mapping(self, known: Mapping[str, Any]) -> dict[str, Value]:
        """Its entries that have a value."""
        if not isinstance(self.content, dict):
            self.fail(f"expected keys such as {', '.join(list(known)[:3])}, each with a colon, a space and a value")
        for key, value in self.content.items():
            if key not in known:
                close = difflib.get_close_matches(key, known, 1)
                value.fail(
                    f"unknown key. {f'Did you mean {close[0]}?' if close else 'The keys here are ' + ', '.join(known)}"
                )
        return {key: value for key, value in self.content.items() if value.content != ""}

    def number(self) -> float:
        if _OTHER_LENGTH.fullmatch(self.unit):
            self.fail(f"lengths are in metres, not {self.unit}")
        if self._is_percentage:
            self.fail("it cannot be a percentage")
        return self.share()

    def share(self) -> float:
        """A number, which may be a percentage."""
        try:
            return parse_number(self.text().removesuffix("%")) / (100 if self._is_percentage else 1)
        except ValueError as error:
            self.fail(f"{self.text()!r}: {error}")

    @property
    def _is_percentage(self) -> bool:
        return self.text().endswith("%") or self.unit == "%"

    def whole_number(self) -> int:
        if self.number() % 1:
            self.fail(f"{self.text()!r} is not a whole number")
        return int(self.number())

    def flag(self) -> bool:
        words = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(_NO, False)
        if self.text().lower() not in words:
            self.fail(f"{self.text()!r} is not true or false")
        return words[self.text().lower()]

    @property
    def is_off(self) -> bool:
        return isinstance(self.content, str) and self.text().lower() in _NO

    def path(self) -> str:
        """Relative to the file that it was typed in."""
        text = self.text()
        if storage.is_url(text):
            return storage.absolute(text)
        text = text.replace("\\", "/")
        return storage.absolute(text if re.match(r"[/~]|[A-Za-z]:/", text) else storage.joined(self.folder, text))

    def words(self) -> list[str]:
        return [word.strip() for item in self.items() for word in re.split("[,;]", item.text()) if word.strip()]

    def date(self) -> str:
        """ISO 8601, with the time if one is given."""
        text = self.text()
        try:
            if match := re.fullmatch(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4})", text):
                first, second, year = (int(match[group]) for group in (1, 3, 4))
                is_told = match[2] == "." or self.unit.startswith(("mm", "dd"))
                if not is_told and max(first, second) <= 12 and first != second:
                    self.fail(f"{text!r} could be day or month first: write it as YYYY-MM-DD")
                month_first = second > 12 or self.unit.startswith("mm")
                return datetime.date(year, *((first, second) if month_first else (second, first))).isoformat()
            if match := re.fullmatch(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})", text):
                return datetime.date(*map(int, match.groups())).isoformat()
            moment = datetime.datetime.fromisoformat(text)
        except ValueError:
            self.fail(f"{text!r} is not a date: write it as YYYY-MM-DD")
        return moment.isoformat() if moment.time() != datetime.time() else moment.date().isoformat()


type Reader = Callable[[Value], Any]


def read_yaml(location: str) -> Value:
    name, folder = storage.redact(location), location.rpartition("/")[0]
    if (storage.info(location) or {}).get("size", 0) > MAX_BYTES:
        raise GeoweedError(
            f"{name} is over the limit of {MAX_BYTES >> 20} MB for a workflow: list the flights in a CSV table"
        )
    budget = iter(range(MAX_BYTES // 4))

    def convert(node: yaml.Node, key: str = "", line: int | None = None, depth: int = 0) -> Value:
        place = f"{name}, line {(node.start_mark.line if line is None else line) + 1}"
        if next(budget, None) is None or depth > 20:
            raise GeoweedError(f"{place}: the aliases repeat too much")
        if isinstance(node, yaml.SequenceNode):
            return Value([convert(item, key, None, depth + 1) for item in node.value], place, folder, key)
        if isinstance(node, yaml.ScalarNode):
            return Value("" if node.tag.endswith(":null") else node.value, place, folder, key)
        merged: dict[str, Value] = {}
        entries: dict[str, Value] = {}
        for key_node, value_node in node.value:
            value = convert(value_node, column_key(str(key_node.value)), key_node.start_mark.line, depth + 1)
            value = replace(value, unit=unit_in(str(key_node.value)))
            if key_node.tag.endswith(":merge"):
                merged = {
                    key: part
                    for item in value.items()
                    if isinstance(item.content, dict)
                    for key, part in item.content.items()
                }
            elif entries.setdefault(value.key, value) is not value:
                value.fail("this key is given twice")
        return Value(merged | entries, place, folder, key)

    try:
        root = yaml.compose(storage.read_text(location), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or str(error)
        hint = ". Indent with spaces, not tabs" if "\\t" in problem else ""
        raise GeoweedError(
            storage.redact(f"{name}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}{hint}")
        ) from None
    if root is None:
        raise GeoweedError(f"{name} is empty: a workflow needs flights, model and out")
    return convert(root)
