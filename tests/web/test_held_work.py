from tests.support.automations import agent, provider
from tests.support.model_server import call, say
from tests.support.repositories import commit, write


def test_a_runs_work_is_decided_in_the_console_and_by_the_api(
    wb, callers, api, workspace, configure, model, monkeypatch, tmp_path
):
    def run(path):
        model.script(
            call(("write_file", {"path": path, "content": "true\n"})), say("<b>I did.</b>")
        )
        keys = {"tools": ["write_file"], "isolate": "worktree"}
        wb.run(agent(**keys, verify="sh check.sh" if path == "check.sh" else None))
        return api.get("proposals").json()["items"][-1]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    configure(provider(model))
    commit(workspace, {"check.sh": "false\n"})
    browser, unverified = callers.browser(), run("check.sh")

    for path in ("/", "/proposals", f"/proposals/{unverified['id']}"):
        page = browser.get(path).text
        assert "Approve unverified" in page
        assert "&lt;b&gt;I did." in page
        assert "expires" not in page
    form = {"digest": unverified["digest"], "csrf": browser.csrf}
    approve = f"/proposals/{unverified['id']}/approve"
    assert "--unverified" in browser.post(approve, data=form).text
    browser.post(approve, data=form | {"unverified": "true"})
    assert "Merged into main" in browser.get(f"/proposals/{unverified['id']}").text

    plain = run("new.txt")
    approve, shown = f"proposals/{plain['id']}/approve", {"digest": plain["digest"]}
    write(workspace, {"new.txt": "mine\n"})
    assert api.post(approve, json=shown).status_code == 409
    write(workspace, {"new.txt": None})
    assert api.post(approve, json=shown).json()["decision"]["state"] == "landed"


def test_a_held_call_can_be_left_out_in_the_console(wb, callers, workspace, configure, model):
    configure(provider(model))
    model.script(call(*(("write_file", {"path": n, "content": "x"}) for n in "ab")), say("Done."))
    wb.run(agent(tools=["write_file"], hold=["write_file"]))
    browser, (proposal,) = callers.browser(), wb.pending()
    assert "Leave out call 2" in browser.get(f"/proposals/{proposal.id}").text
    form = {"digest": proposal.digest, "csrf": browser.csrf, "leave_out": ["1"]}
    browser.post(f"/proposals/{proposal.id}/approve", data=form)
    assert [path.name for path in workspace.iterdir()] == ["b"]
