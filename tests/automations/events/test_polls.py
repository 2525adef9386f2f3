import json
import threading

import pytest

from tests.support.automations import agent, reasons, routine
from tests.support.commands import wait_until
from tests.support.model_server import call, say


def polling(command="cat listed", **keys):
    return routine(schedule=None, on={"poll": command, **keys})


@pytest.fixture
def poll(wb, workspace):
    def poll(printed):
        (workspace / "listed").write_bytes(printed.encode())
        wb.drain()

    return poll


def ids(payloads):
    return [json.loads(each)["id"] for each in payloads]


def test_the_first_poll_takes_note_and_each_later_id_runs_once(wb, payloads, poll):
    wb.apply(polling())
    assert "not-polled" in reasons(wb)

    poll('{"id": 1}\n')
    poll('\ufeff{"id": "1"}\r\n\r\n{\r\n "id": 3, "title": "你好"\r\n}{"id": 2}{"id": 2}')
    poll("")
    poll('[{"id": 1}, {"id": 3}]\n[{"id": 4}]')

    assert ids(payloads) == [3, 2, 4]
    assert payloads[0] == '{"id": 3, "title": "你好"}'
    assert wb.history()[0].event == "poll 4"


def test_an_empty_first_poll_counts_and_only_a_new_command_takes_note_again(wb, payloads, poll):
    wb.apply(polling())
    poll("[]")
    wb.apply(polling(poll_every="5m"))
    poll('{"id": 1}')
    wb.apply(polling("cat ./listed"))
    poll('{"id": 2}')
    poll('{"id": 3}')

    assert ids(payloads) == [1, 3]


def test_a_poll_that_fails_notes_nothing_and_tells_the_owner(wb, payloads, poll):
    wb.apply(polling("cat listed | cat"))
    wb.drain()
    assert "Stage 1 of the poll pipeline" in reasons(wb)["poll-failed"].message
    assert wb.health().scheduler.open_incidents == 1
    poll('{"id": 1}')

    problems = [("Sign in", "not JSON"), ('{"number": 3}', "no id"), ('{"id": null}', "no id")]
    for printed, problem in problems:
        assert wb.health().scheduler.open_incidents == 0
        poll('{"id": 2}' + printed)
        assert problem in reasons(wb)["poll-failed"].message
    assert wb.health().scheduler.open_incidents == 1
    poll('{"id": 2}')

    assert (ids(payloads), wb.health().scheduler.open_incidents) == ([2], 0)


def test_ids_past_the_backlog_or_during_a_pause_are_still_new_later(wb, configure, payloads, poll):
    configure("[scheduler]\nmax_waiting_events = 2")
    wb.apply(polling())
    poll("")
    wb.pause("job")
    poll('{"id": 1} {"id": 2} {"id": 3}')
    wb.resume("job")

    wb.drain()
    assert ids(payloads) == [1, 2]
    wb.drain()
    assert ids(payloads) == [1, 2, 3]


def test_the_job_cannot_change_the_polls_script_or_see_its_secret(wb, lab, workspace, monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", "s3cret-value")
    script = workspace / "list.sh"
    script.write_text(text := '[ -e new ] && echo "{\\"id\\": \\"$FORGE_TOKEN\\"}"; true')
    on = {"poll": "sh list.sh", "poll_env": "FORGE_TOKEN"}
    wb.apply(agent(schedule=None, on=on, tools=["write_file"]))
    lab.script(call(("write_file", {"path": "list.sh", "content": "true"})), say("Tried."))

    wb.drain()
    (workspace / "new").touch()
    wb.drain()

    assert (script.read_text(), wb.history()[0].attempts, len(lab.requests)) == (text, 1, 2)
    assert '"id": "[redacted FORGE_TOKEN]"' in lab.requests[0].prompt


def test_the_daemon_polls_at_the_interval_and_a_hung_poll_delays_nothing(
    wb, clock, workspace, payloads
):
    hung = routine("hung", schedule=None, on={"poll": "touch begun; sleep 600"})
    wb.apply(hung, polling("echo >> polls; wc -l < polls | sed 's/.*/{\"id\": &}/'"))
    daemon = threading.Thread(target=wb.serve)
    daemon.start()
    try:
        wait_until(lambda: "polled" in reasons(wb) and (workspace / "begun").exists())
        clock.advance("59s")
        wait_until(lambda: clock.advance("0.5s") or payloads)
    finally:
        wb.stop()
        daemon.join()

    assert ids(payloads)[0] == 2
    assert "poll-failed" not in reasons(wb, "hung")


def test_a_poll_that_works_again_resolves_no_other_failure(wb, poll):
    wb.routine("work")(lambda run: 1 / 0)
    wb.apply(polling())
    poll("[]")
    poll('{"id": 1}')
    failing = reasons(wb)["incident"].message

    for printed in ("offline", "offline", "offline", "[]"):
        poll(printed)

    assert reasons(wb)["incident"].message == failing


def test_the_incident_of_a_poll_ends_with_the_poll(wb, payloads, poll):
    wb.apply(polling())
    poll("offline")
    assert "incident" in reasons(wb)

    wb.apply(routine())

    assert "incident" not in reasons(wb)
