import asyncio
import base64
import os

import pytest
from mcp import Client, StdioServerParameters
from standardwebhooks import Webhook

from tests.support.commands import PROGRAM
from tests.support.model_server import say
from tests.support.receiver import Receiver

SECRET = "whsec_" + base64.b64encode(b"a secret of thirty-two bytes ...").decode()


def propose(workspace, **arguments):
    async def session():
        command = StdioServerParameters(
            command=PROGRAM, args=["mcp"], cwd=workspace, env=dict(os.environ)
        )
        async with Client(command) as client:
            return await client.call_tool("automation_create", arguments)

    return asyncio.run(session()).structured_content


@pytest.mark.slow
def test_from_an_agents_proposal_to_a_signed_delivery(
    cli, model, settings, home, workspace, processes
):
    model.script(say("All quiet. 一切正常"))
    home.secrets_file.write_text(f"OPS_SECRET={SECRET}\n")
    with Receiver() as receiver, Receiver() as monitor:
        settings(
            f'[channels.ops]\nwebhook = "{receiver.url}"\nsecret_env = "OPS_SECRET"\n'
            '[proposals]\nmodel = "lab:m"\ndeliver_to = "ops"'
        )
        home.config_file.write_text(
            f'dead_man_url = "{monitor.url}"\n{home.config_file.read_text()}'
        )
        filed = propose(workspace, id="watch", prompt="Any news?", schedule={"every": "1h"})
        shown = cli("pending").out
        assert ("+prompt        Any news?" in shown, "+results to    ops" in shown) == (True, True)
        assert cli.json("list") == []

        assert "watchbill serve" in cli("approve", filed["proposal_id"]).err
        processes.serve()
        (delivery,) = receiver.wait_for(1)
        monitor.wait_for(1)

    verified = Webhook(SECRET).verify(delivery.body, delivery.headers)
    assert verified["data"]["text"] == "All quiet. 一切正常"
    assert [run["status"] for run in cli.json("history watch")] == ["succeeded"]
