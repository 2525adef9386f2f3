from tests.support.receiver import Receiver
from watchbill.delivery.outbox import deliveries


def notices(project):
    with project.instance.ledger.read() as tx:
        query = deliveries.select().where(deliveries.c.kind == "notice")
        return tx.rows(query.order_by(deliveries.c.seq))


def test_each_event_is_sent_and_a_failed_notice_undoes_nothing(project, configure, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "tok-123456")
    with Receiver() as receiver:
        configure(f'[runbooks]\ndeliver_to = "ops"\n[channels.ops]\nwebhook = "{receiver.url}"')
        receiver.script(400)
        project.begin()
        assert project.checkpoint().milestones[0].state == "verified"
        decision = project.pause(reason="Is tok-123456 right?").decision
        project.resume()
        project.pause(blocked=True, reason="x" * 10_000)
        project.resume()
        project.finish()
        bodies = [each.body.decode() for each in receiver.wait_for(4)]

    assert [each.state for each in notices(project)] == ["dead", "accepted", "accepted", "accepted"]
    events = ["milestone verified", "awaiting instruction", "blocked", "completed"]
    assert all(f"Runbook job: {event}" in body for event, body in zip(events, bodies, strict=True))
    assert f"RUNBOOK RESUME {decision}:none" in bodies[1]
    assert "[redacted SOME_TOKEN]" in bodies[1]
    assert len(bodies[2]) < 4000


def test_a_notice_does_not_pass_one_that_failed(project, configure, clock):
    with Receiver() as receiver:
        configure(f'[runbooks]\ndeliver_to = "ops"\n[channels.ops]\nwebhook = "{receiver.url}"')
        receiver.script(502)
        project.begin()
        project.checkpoint()
        project.pause()
        project.resume()
        clock.advance("1s")
        project.pause(blocked=True)

    events = [each.json["data"]["title"].partition(": ")[2] for each in receiver.requests]
    assert events == [*["milestone verified"] * 2, "awaiting instruction", "blocked"]


def test_with_no_outside_channel_the_text_is_handed_to_the_agent(project, configure):
    configure('[runbooks]\nnotification_tools = ["notify_feishu"]')
    project.begin()

    notice = project.checkpoint().notice

    assert notice.startswith("Send the owner this with notify_feishu:\nRunbook job: milestone")
    assert [(n.state, n.reason) for n in notices(project)] == [("suppressed", "handed-over")]


def test_a_contract_can_turn_notices_off(project):
    project.begin(notification_enabled=False)

    assert project.pause().notice is None
    assert notices(project) == []


def test_a_credential_that_nobody_named_reaches_no_notice_or_file(project, configure):
    token = "a1B2c3D4e5F6" * 3
    project.write("app.txt", f"good ghp_{token}\n")
    with Receiver() as receiver:
        configure(f'[runbooks]\ndeliver_to = "ops"\n[channels.ops]\nwebhook = "{receiver.url}"')
        project.begin()
        project.checkpoint()
        project.pause(reason=f"It refuses Authorization: Bearer {token}")
        sent = [each.body.decode() for each in receiver.wait_for(2)]

    written = [each.read_text() for each in project.folder.rglob("*") if each.is_file()]
    assert "Bearer [redacted credential]" in sent[1]
    assert "Bearer [redacted credential]" in project.report("request")
    assert token not in "".join([*sent, *written, *(each.text for each in notices(project))])
