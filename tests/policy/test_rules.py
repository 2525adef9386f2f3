import json

import pytest

from watchbill.config.policy import Action, Initiator, ResourceKind, Rule, SubjectKind
from watchbill.policy.grants import give
from watchbill.policy.grants import grants as stored
from watchbill.policy.rules import Grant, Permission, Request, Subject, decide

JOB = Subject(SubjectKind.AUTOMATION, "log-watch", "/srv/app [old]")
SHELL = Permission(Action.CALL, ResourceKind.TOOL, "shell")
REQUEST = Request(JOB, SHELL, Initiator.BACKGROUND)
GRANT = Grant(JOB, frozenset([SHELL]), frozenset([Initiator.BACKGROUND]))
ALLOW, DENY = Rule(effect="allow"), Rule(effect="deny")


@pytest.mark.parametrize(
    ("halted", "rules", "grants", "ground"),
    [
        (True, [ALLOW], [GRANT], "halted"),
        (False, [ALLOW, DENY], [GRANT], "denied-by-rule"),
        (False, [ALLOW], [], "allowed-by-rule"),
        (False, [], [GRANT], "granted"),
        (False, [], [], "not-granted"),
    ],
)
def test_the_order_is_halt_then_deny_then_allow_and_else_deny(halted, rules, grants, ground):
    assert decide(REQUEST, halted=halted, rules=rules, grants=grants).ground == ground


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ({"subject": {"id": "log-*"}}, True),
        ({"subject": {"id": "log-watc?"}}, False),
        ({"subject": {"kind": "agent"}}, False),
        ({"subject": {"workspace": "/srv/*"}}, True),
        ({"subject": {"workspace": "/srv/app [old]/"}}, True),
        ({"subject": {"workspace": "/srv"}}, False),
        ({"actions": ["run", "CALL"]}, True),
        ({"actions": ["run"]}, False),
        ({"resource": {"kind": "tool", "id": "Shell"}}, True),
        ({"resource": {"kind": "channel"}}, False),
        ({"initiators": ["foreground"]}, False),
    ],
)
def test_every_part_of_a_rule_must_match(pattern, matches):
    rule = Rule.model_validate({"effect": "allow", **pattern})

    assert decide(REQUEST, halted=False, rules=[rule], grants=[]).allowed == matches


@pytest.mark.parametrize(
    "request_",
    [
        Request(JOB, SHELL, Initiator.FOREGROUND),
        Request(
            JOB, Permission(Action.CALL, ResourceKind.TOOL, "write_file"), Initiator.BACKGROUND
        ),
        Request(Subject(JOB.kind, JOB.id, "/elsewhere"), SHELL, Initiator.BACKGROUND),
    ],
)
def test_a_grant_is_exact(request_):
    assert not decide(request_, halted=False, rules=[], grants=[GRANT]).allowed


def test_a_grant_is_stored_with_the_names_of_its_fields(ledger):
    with ledger.write() as tx:
        give(tx, [GRANT], "owner")
        (row,) = tx.rows(stored.select())

    assert json.loads(row.terms) == {
        "subject": {"kind": "automation", "id": "log-watch", "workspace": "/srv/app [old]"},
        "permissions": [{"action": "call", "kind": "tool", "id": "shell"}],
        "initiators": ["background"],
    }
