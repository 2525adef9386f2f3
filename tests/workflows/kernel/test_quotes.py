import doctest
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from watchbill.workflows import locate_quote

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def found(paragraph, quote):
    span = locate_quote(paragraph, quote)
    return span and paragraph[span[0] : span[1]]


@pytest.mark.parametrize(
    ("paragraph", "quote", "original"),
    [
        ("An eﬀective evalu-\nation.", "effective evaluation", "eﬀective evalu-\nation"),
        ("An effective evaluation.", "eﬀective evalu- ation", "effective evaluation"),
        ("an eval-\nuation", "evalu-\nation", "eval-\nuation"),
        ("a well-\nknown fault", "well-known fault", "well-\nknown fault"),
        ("a co\u00adop\u00ad\nerative", "cooperative", "co\u00adop\u00ad\nerative"),
        ("So it’s non‑toxic.", "it's non-toxic", "it’s non‑toxic"),
        ('He said "no" twice', "said “no”", 'said "no"'),
        ("fast—and cheap", "fast - and", "fast—and"),
        ("a cafe\u0301 here", "café", "cafe\u0301"),
        ("one\u00a0 two\r\n\tthree", " one two three ", "one\u00a0 two\r\n\tthree"),
        ("down to −5 °C", "-5°C", "−5 °C"),
        ("😀这个方案的成本很低，风险也小。", "成本很低,风险", "成本很低，风险"),
        ("使用 SQLite 的成\n本", "使用SQLite的成本", "使用 SQLite 的成\n本"),
        ("完成。5个人留下", "5个人", "5个人"),
        ("- 5 items remain", "5 items", "5 items"),
        ("- USD 5, or EUR-USD 6", "USD 5", "USD 5"),
        ("was 0.125 2024 saw more", "was 0.125", "was 0.125"),
        ("It costs 12. Then", "costs 12", "costs 12"),
        ("1\u202f000 people", "1 000 people", "1\u202f000 people"),
        ("这是\u2f00个\u2f45案。", "一个方案", "\u2f00个\u2f45案"),
        ("\ufee3\ufeae\ufea3\ufe92\ufe8e 1", "مرحبا", "\ufee3\ufeae\ufea3\ufe92\ufe8e"),
        ("in \u200fשלום\u200e now", "in שלום now", "in \u200fשלום\u200e now"),
        ("5 \u00b5m wide", "5 \u03bcm", "5 \u00b5m"),
        ("so 10 − 5 ± 2 is", "10 - 5 ±2", "10 − 5 ± 2"),
        ("重点三个", "三个", "三个"),
        ("pre- and post-war", "and post-war", "and post-war"),
    ],
)
def test_presentation_is_forgiven_and_the_original_span_returned(paragraph, quote, original):
    assert found(paragraph, quote) == original


@pytest.mark.parametrize(
    ("paragraph", "quote"),
    [
        ("about 10² units", "102 units"),
        ("about 102 units", "10² units"),
        ("about 10² units", "about 10"),
        ("about 10^2 units", "about 10"),
        ("fell to -5 degrees", "5 degrees"),
        ("fell to −5 degrees", "to 5 degrees"),
        ("a net of -$5 million", "$5 million"),
        ("fell to − 5 degrees", "5 degrees"),
        ("a net of -US$5 million", "US$5 million"),
        ("a net of -€ 5", "€ 5"),
        ("a net of -USD 5", "USD 5"),
        ("a net of −kr. 5", "5"),
        ("a step of 0.000 001 m", "001"),
        ("a step of 0,000 001 m", "step of 0,000"),
        ("about 3.141 592 65", "65"),
        ("tends to −∞ here", "∞ here"),
        ("within ±5 mm", "5 mm"),
        ("about 1e+5 units", "5 units"),
        ("add 1 1/2 cups", "1/2 cups"),
        ("add 1 ½ cups", "add 1"),
        ("a dose of 3·5 mg", "5 mg"),
        ("٣٫٥ kg", "٥ kg"),
        ("长三点五米", "五米"),
        ("共壹佰贰拾元", "贰拾元"),
        ("a spin of −½", "½"),
        ("温度为-5度", "5度"),
        ("a dose of 0.5 mg", "5 mg"),
        ("a dose of .5 mg", "5 mg"),
        ("costs 1,200 euros", "costs 1"),
        ("costs 1 200 euros", "200 euros"),
        ("steps 1, 2", "steps 1,2"),
        ("pages 10-\n20", "pages 1020"),
        ("takes 10–20 ms", "20 ms"),
        ("at 12:30 sharp", "30 sharp"),
        ("共三百五十人", "五十人"),
        ("花了3万元", "花了3"),
        ("it is unsafe", "safe"),
        ("it is non-toxic", "toxic"),
        ("we can't go", "we can"),
        ("an evalu-\nation", "ation"),
        ("they re-sign", "they resign"),
        ("it is now here", "it is nowhere"),
        ("a cafe\u0301", "a cafe"),
        ("это небезопасно", "безопасно"),
        ("tell US", "tell us"),
        ("anything", ""),
        ("any thing", " \u00ad\n"),
    ],
)
def test_a_changed_or_cut_word_or_number_is_not_found(paragraph, quote):
    assert locate_quote(paragraph, quote) is None


def test_a_match_inside_a_word_does_not_hide_a_later_whole_one():
    assert locate_quote("non-toxic, then toxic", "toxic") == (16, 21)


WORDS = ["office", "effective", "café", "it's", "non-toxic", "fine,", '"so"', "(why?)", "naïve"]
WORDS += ["-5", "3.25", "1,200", "10²", "стоимость", "evaluation", "safe", "unsafe"]
RESPELLINGS = {
    "ffi": ["ﬃ"],
    "ff": ["ﬀ"],
    "'": ["’"],
    '"': ["“", "”"],
    "-": ["‐", "‑", "–"],
    ",": ["，"],
    "(": ["（"],
    "?": ["？"],
    "valu": ["va\u00adlu", "valu-\n", "va\u00ad\nlu"],
}


@st.composite
def typeset(draw, words):
    pieces = []
    for word in words:
        for plain, forms in RESPELLINGS.items():
            if plain in word:
                word = word.replace(plain, draw(st.sampled_from([plain, *forms])))
        pieces.append(unicodedata.normalize(draw(st.sampled_from(["NFC", "NFD"])), word))
    return draw(st.sampled_from([" ", "\n", "  ", "\u00a0", " \r\n"])).join(pieces)


some_words = st.lists(st.sampled_from(WORDS), min_size=1, max_size=5)


@quick
@given(some_words, some_words, st.data())
def test_any_run_of_words_is_found_however_each_side_is_set(others, words, data):
    before = data.draw(typeset([*others, "START"])) + " "
    target = data.draw(typeset(["FROM", *words]))
    quote = data.draw(typeset(["FROM", *words]))

    span = locate_quote(f"{before}{target} END", quote)

    assert span == (len(before), len(before) + len(target))


@quick
@given(some_words, st.data())
def test_no_quote_with_a_letter_or_digit_added_or_dropped_is_found(words, data):
    text = " ".join(["FROM", *words, "END"])
    index = data.draw(st.sampled_from([i for i, each in enumerate(text) if each.isalnum()]))
    change = data.draw(st.sampled_from(["", "x", "7", text[index] * 2]))
    changed = text[:index] + change + text[index + 1 :]

    assert locate_quote(data.draw(typeset(text.split())), changed) is None
    assert locate_quote(changed, data.draw(typeset(text.split()))) is None


@quick
@given(st.text())
def test_any_visible_text_is_found_in_itself(text):
    assert found(f"[{text}]", f"[{text}]") == f"[{text}]"


@pytest.mark.parametrize(("unit", "end"), [("a ", "b"), ("a-", "a"), ("成", "本")])
def test_the_work_grows_linearly_on_repetitive_text(unit, end):
    def steps(size):
        count = 0

        def trace(frame, event, argument):
            nonlocal count
            count += 1
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            assert locate_quote(unit * size + "a", unit * (size // 2) + end) is None
        finally:
            sys.settrace(previous)
        return count

    assert steps(1600) < 4.2 * steps(400)


def test_an_endless_run_of_accents_is_compared_as_it_is_since_sorting_it_takes_minutes():
    word = "a" + "\u0301\u0323" * 600

    assert locate_quote(word, word) == (0, len(word))
    assert locate_quote(word, unicodedata.normalize("NFD", word)) is None


def test_the_manuals_examples_hold():
    manual = Path(__file__).parents[3] / "docs" / "brief.md"

    assert doctest.testfile(str(manual), module_relative=False, encoding="utf-8") == (0, 3)
