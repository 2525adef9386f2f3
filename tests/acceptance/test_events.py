import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import psutil
import pytest

from tests.support.automations import PLENTY
from tests.support.commands import PATIENCE, wait_until
from tests.support.webhooks import SECRET, signed


def listen(owner, kind, command, *events):
    webhook = {"kind": kind, "secret_env": "HOOK", "events": events}
    owner.apply({"id": "job", "command": command, "budget": PLENTY, "on": {"webhook": webhook}})


def serve(processes, cli):
    """The daemon, and the address of the webhook."""
    daemon = processes.start("serve --port 0", env={"HOOK": SECRET})
    daemon.wait_to_say("The console is at")
    address = cli.json("open")["address"]
    httpx2.get(f"{address}/healthz", timeout=PATIENCE, trust_env=False)
    return daemon, f"{address}/api/v1/automations/job/webhook"


@pytest.mark.slow
def test_200_events_sent_at_once_across_a_kill_give_200_runs(owner, processes, cli, workspace):
    listen(owner, "github", 'cat "$WATCHBILL_PAYLOAD_FILE" >> done')
    answered = {}
    client = httpx2.Client(timeout=PATIENCE, trust_env=False, limits=httpx2.Limits())

    def send(url, number):
        with suppress(httpx2.TransportError):
            response = client.post(url, **signed("github", b"%d\n" % number, id=f"d-{number}"))
            answered[number] = response.raise_for_status().json()["run_id"]

    def send_unanswered(threads, url):
        return [threads.submit(send, url, each) for each in range(200) if each not in answered]

    daemon, url = serve(processes, cli)
    children = psutil.Process(daemon.pid).children()
    (console,) = [each for each in children if "watchbill.web" in each.cmdline()]
    with client, ThreadPoolExecutor(200) as threads:
        sending = send_unanswered(threads, url)
        wait_until(lambda: len(answered) >= 60)
        console.kill()  # Left to itself, it would answer what it had received.
        daemon.finish(signal.SIGKILL)
        [each.result() for each in sending]
        assert len(answered) < 200
        daemon, url = serve(processes, cli)
        [each.result() for each in send_unanswered(threads, url)]
    for left in (150, 100, 50, 0):
        wait_until(lambda left=left: owner.health().scheduler.queued <= left)
    wait_until(lambda: not owner.health().scheduler.active)

    runs = owner.history()[::-1]
    assert (len(answered), len(runs)) == (200, 200)
    assert [run.scheduled_at for run in runs] == sorted(run.scheduled_at for run in runs)
    number_of = {run_id: number for number, run_id in answered.items()}
    lost = [number_of[run.run_id] for run in runs if run.status != "succeeded"]
    done = list(map(json.loads, (workspace / "done").read_text().split()))
    assert len(lost) <= 1  # The run that was under way is `unknown`, and is not repeated.
    assert len(done) == len(set(done))
    in_order = [number_of[run.run_id] for run in runs if run.status == "succeeded"]
    assert [number for number in done if number not in lost] == in_order


@pytest.mark.fleet
def test_a_real_gitea_starts_a_run_for_each_new_issue(owner, processes, cli, gitea):
    listen(owner, "gitea", 'cat "$WATCHBILL_PAYLOAD_FILE"', "issues.opened")
    daemon, url = serve(processes, cli)
    project = gitea.create("webhooks")
    for encoding, secret in (("json", "another secret"), ("json", SECRET), ("form", SECRET)):
        config = {"url": url, "content_type": encoding, "secret": secret}
        project.api("POST", "hooks", type="gitea", active=True, events=["issues"], config=config)

    def titles():
        ended = (owner.result(run.run_id) for run in owner.history() if run.ended_at)
        return [json.loads(run.output)["issue"]["title"] for run in ended]

    project.api("POST", "issues", title="First & 第一")
    wait_until(lambda: len(titles()) == 2, lambda: daemon.log)
    project.api("PATCH", "issues/1", state="closed")
    project.api("POST", "issues", title="Second")
    wait_until(lambda: titles().count("Second") == 2)

    assert titles() == ["Second"] * 2 + ["First & 第一"] * 2  # One for each hook with the secret.
    assert [run.event for run in owner.history()] == ["gitea issues.opened"] * 4
