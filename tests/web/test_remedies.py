import re

import pytest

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
        ("`watchbill promote RUN`", "<code>watchbill promote r1</code>"),
        (
            "Or: watchbill approve ab --unverified",
            "Or: [approve it unverified](/review/ab#approve-unverified)",
        ),
        ("Start `watchbill serve`.", "Start <code>watchbill serve</code>."),
        ("Use `watchbill run --preview`.", "Use <code>watchbill run --preview</code>."),
        ('<b> `watchbill run "><i>`', "&lt;b&gt; <code>watchbill run &#34;&gt;&lt;i&gt;</code>"),
    ],
)
def test_a_command_becomes_a_link_to_the_page_that_does_it(said, shown):
    assert with_code(said, run="r1") == re.sub(r"\[(.*)]\((.*)\)", r'<a href="\2">\1</a>', shown)
