"""The numbers that a word processor shows before list items and headings. No file stores them."""

import re
from collections import defaultdict

from .archives import Element, attribute

_ROMAN = (
    *((1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l")),
    *((40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i")),
)
_CHINESE = ["", *"一二三四五六七八九"]


def numeral(number: int, style: str) -> str:
    """In a style of Word's, such as lowerRoman, or of OpenDocument's, such as "i"."""
    text = str(number)
    if style == "none":
        return ""
    if not 0 < number < 4000:
        return text
    if style.endswith("Letter") or style in ("a", "A"):
        text = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif style.endswith("Roman") or style in ("i", "I"):
        text = ""
        for value, letters in _ROMAN:
            times, number = divmod(number, value)
            text += letters * times
    elif "Counting" in style and number < 100:
        tens, units = divmod(number, 10)
        text = (_CHINESE[tens] if tens > 1 else "") + ("十" if tens else "") + _CHINESE[units]
    elif style == "decimalZero":
        text = text.zfill(2)
    return text.upper() if style.startswith("upper") or style in ("A", "I") else text


def value_of(element: Element | None, path: str, default: str = "") -> str:
    """Word keeps a setting in the `val` of a child."""
    steps = "/".join(f"{{*}}{step}" for step in path.split("/"))
    return attribute(None if element is None else element.find(steps), "val", default)


class WordLists:
    """Lists of one abstract definition count on together, until one of them overrides its start."""

    def __init__(self, numbering: Element | None, styles: Element | None) -> None:
        self._lists = _by(numbering, "num", "numId")
        self._definitions = _by(numbering, "abstractNum", "abstractNumId")
        self._styles = _by(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = defaultdict(dict)
        self._begun: set[tuple[str, int]] = set()

    def label(self, paragraph: Element) -> str:
        """What stands before the next paragraph of the document, if anything."""
        list_id, depth = (
            self._setting(paragraph, "numId"),
            int(self._setting(paragraph, "ilvl") or 0),
        )
        if (level := self._level(list_id, depth)) is None:
            return ""
        counts = self._counts[self._definition_id(list_id)]
        restart = value_of(self._override(list_id, depth), "startOverride")
        if restart and (list_id, depth) not in self._begun:
            counts[depth] = int(restart)
        else:
            counts[depth] = counts.get(depth, int(value_of(level, "start", "0")) - 1) + 1
        self._begun.add((list_id, depth))
        for deeper in [each for each in counts if each > depth]:
            if value_of(self._level(list_id, deeper), "lvlRestart") != "0":
                del counts[deeper]
        if value_of(level, "numFmt") == "bullet":
            return "-" if value_of(level, "lvlText").strip() else ""

        def number(placeholder: re.Match[str]) -> str:
            outer = self._level(list_id, index := int(placeholder[1]) - 1)
            count = counts.setdefault(index, int(value_of(outer, "start", "1")))
            legal = level.find("{*}isLgl") is not None
            return numeral(count, "decimal" if legal else value_of(outer, "numFmt"))

        return re.sub("%([1-9])", number, value_of(level, "lvlText")).strip()

    def _setting(self, paragraph: Element, name: str) -> str:
        """The paragraph's own, or else its style's, or that of a style which that is based on."""
        holder, parent = paragraph, value_of(paragraph, "pPr/pStyle")
        for _ in range(20):
            if (found := value_of(holder, f"pPr/numPr/{name}")) or parent not in self._styles:
                return found
            holder = self._styles[parent]
            parent = value_of(holder, "basedOn")
        return ""

    def _definition_id(self, list_id: str) -> str:
        own = value_of(self._lists.get(list_id), "abstractNumId")
        style = self._styles.get(value_of(self._definitions.get(own), "numStyleLink"))
        return value_of(self._lists.get(value_of(style, "pPr/numPr/numId")), "abstractNumId", own)

    def _override(self, list_id: str, depth: int) -> Element | None:
        return _by(self._lists.get(list_id), "lvlOverride", "ilvl").get(str(depth))

    def _level(self, list_id: str, depth: int) -> Element | None:
        defined = _by(self._definitions.get(self._definition_id(list_id)), "lvl", "ilvl")
        return (defined | _by(self._override(list_id, depth), "lvl", "ilvl")).get(str(depth))


def _by(parent: Element | None, tag: str, key: str) -> dict[str, Element]:
    children = () if parent is None else parent.iterfind(f"{{*}}{tag}")
    return {attribute(child, key): child for child in children}
