import re
from pathlib import Path

import pytest

import watchbill
from watchbill.web.remedies import with_code


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Read it with `watchbill result RUN`.", "Read it on [the run&#39;s page](/runs/r1)."),
        ("`watchbill why ID` says why.", "[The Automations page](/automations) says why."),
        ("Run `watchbill unhalt` when it is safe.", "[Lift the halt](/) when it is safe."),
        ("Fix it, then run `watchbill probe a`.", "Fix it, then [try it again](/automations/a)."),
        (
            "Drop it: watchbill cancel ab. Or not.",
            "Drop it: [the run&#39;s page](/runs/ab). Or not.",
        ),
        ("`watchbill deliveries retry --state dead`", "[The Deliveries page](/deliveries)"),
        (
            "To do so: watchbill promote r1 --cron x",
            "To do so: [choose a schedule](/runs/r1#promote)",
        ),
        (
            "Or: watchbill approve ab --unverified",
            "Or: [approve it unverified](/review/ab#approve-unverified)",
        ),
        ("With `watchbill result RUN --diff`", "With [the review of its work](/review/r1#changes)"),
        ("To go on: watchbill run --continue ab", "To go on: [the run&#39;s page](/runs/ab)"),
        ("Start `watchbill serve`.", "Start <code>watchbill serve</code>."),
        ("Use `watchbill run --preview`.", "Use <code>watchbill run --preview</code>."),
        ('<b> `watchbill run "><i>`', "&lt;b&gt; <code>watchbill run &#34;&gt;&lt;i&gt;</code>"),
    ],
)
def test_a_command_becomes_a_link_to_the_page_that_does_it(said, shown):
    assert with_code(said, run="r1") == re.sub(r"\[(.*)]\((.*)\)", r'<a href="\2">\1</a>', shown)


@pytest.mark.parametrize(
    ("said", "shown"),
    [
        ("Then run `watchbill probe a`.", "Then [try it again](/automations/a/probe)."),
        ("Run `watchbill channel test ops`.", "[Test the channel](/channels/ops/test)."),
        ("Use `watchbill run a --dry-run`.", "See this page."),
        ("`watchbill why a` says why.", "This page says why."),
    ],
)
def test_a_remedy_has_a_button_for_a_deed_and_no_link_to_its_own_page(said, shown):
    button = r'<button form="deed" formaction="\2">\1</button>'
    made = with_code(said, here="/automations/a", acts=True)
    assert made == re.sub(r"\[(.*)]\((.*)\)", button, shown)


def test_no_command_that_watchbill_names_keeps_a_literal_run_or_id():
    files = Path(watchbill.__file__).parent.rglob("*.py")
    source = "".join(each.read_text() for each in files if "cli" not in each.parts)
    named = re.findall(r"(?:`|: )(watchbill [^`\"\n]*?\b(?:RUN|ID)\b[^`\".\n]*)", source)

    assert named
    assert [each for each in named if re.search(r"\b(RUN|ID)\b", with_code(f"`{each}`"))] == []
