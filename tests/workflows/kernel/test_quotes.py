import doctest
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.workflows.quotes import FOUND, NOT_FOUND
from watchbill.workflows import locate_quote

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)


def found(paragraph, quote):
    span = locate_quote(paragraph, quote)
    return span and paragraph[span[0] : span[1]]


@pytest.mark.parametrize(("paragraph", "quote", "original"), FOUND)
def test_presentation_is_forgiven_and_the_original_span_returned(paragraph, quote, original):
    assert found(paragraph, quote) == original


@pytest.mark.parametrize(("paragraph", "quote"), NOT_FOUND)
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
    manual = Path(__file__).parents[3] / "docs/reference/workflows.md"

    assert doctest.testfile(str(manual), module_relative=False, encoding="utf-8") == (0, 3)
