import pytest

from tests.support.automations import message
from watchbill.automations.views import search
from watchbill.base.matching import Words


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("ПРИВЕТ", "привет"),
        ("STRASSE", "Straße"),
        ("οδος", "ΟΔΟΣ"),
        ("istanbul", "İSTANBUL"),
        ("ISPARTA", "ısparta"),
        ("CAFÉ", "cafe\u0301"),
        ("站会", "站会"),
        ("api", "ＡＰＩ"),
        ("100%_", "100%_"),
    ],
)
def test_a_word_is_found_and_marked_as_it_was_written(typed, written):
    text = f"{'Maß ' * 300}-{written}- end"

    assert Words.of(f" {typed} END").are_in(text)
    assert not Words.of(f"{typed} absent").are_in(text)
    assert Words.of(typed).passage_of(text).match == written


def test_names_prompts_and_compressed_or_shared_outputs_are_found(wb, api):
    long = "".join(f"Line {number} of the report.\n" for number in range(2000)) + "Сбой «диска»."
    wb.apply(message("ОТЧЁТ", message=long), message("other", name="Größe"), message("gone"))
    wb.delete("gone")
    runs = [wb.run(name).run_id for name in ("ОТЧЁТ", "other", "ОТЧЁТ")]

    def found(kind, q, key):
        return [each[key] for each in api.get(f"search/{kind}", params={"q": q}).json()["items"]]

    assert found("runs", "сбой REPORT", "run_id") == [runs[2], runs[0]]
    assert found("runs", "hello", "run_id") == [runs[1]]
    assert found("runs", "ДИСКА", "passage")[0]["match"] == "диска"
    assert [found("automations", q, "id") for q in ("отчёт", "СБОЙ", "GRÖSSE", "hello")] == [
        *[["ОТЧЁТ"]] * 2,
        *[["other"]] * 2,
    ]
    for q in (" ", "%", "\0", "output", "kind"):
        assert found("runs", q, "run_id") + found("automations", q, "id") == []
    assert [each["id"] for each in api.get("automations?q=тчё").json()["items"]] == ["ОТЧЁТ"]


def test_a_search_stops_at_its_limit_and_says_where_to_go_on(wb, api, monkeypatch):
    monkeypatch.setattr(search, "MOST_RUNS", 2)
    oldest, *_ = [wb.run(message(message=text)) for text in ("Needle", "Hay", "Hay", "Hay")]

    first = api.get("search/runs?q=needle").json()
    second = api.get(f"search/runs?q=needle&after={first['next']}").json()

    assert (first["items"], bool(first["searched_back_to"])) == ([], True)
    assert ([each["run_id"] for each in second["items"]], second["next"]) == ([oldest.run_id], None)
