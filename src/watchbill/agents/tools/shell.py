"""`shell`: any command, in the turn's sandbox."""

from pydantic import Field

from watchbill.agents.tools.tool import Tool, ToolError, define
from watchbill.agents.turn import Turn
from watchbill.base.records import Record
from watchbill.base.secrets import Secrets
from watchbill.sandbox.session import Sandbox
from watchbill.sandbox.supervising import Standby

MAX_COMMAND_BYTES = 100_000
MAX_STREAM_BYTES = 1024 * 1024


class Shell(Record):
    """Run a command with /bin/sh in the workspace. It gets no input.

    Each call is a new shell, and background processes end with it.
    """

    command: str = Field(min_length=1)


def shell_standby(turn: Turn, sandbox: Sandbox, secrets: Secrets) -> Standby:
    return Standby(
        sandbox.reach,
        run_id=turn.run_id,
        env=secrets.passed(turn.pass_env),
        max_bytes=MAX_STREAM_BYTES,
        keep_end=True,
        secrets=secrets,
    )


def shell_tool(sandbox: Sandbox, standby: Standby) -> Tool:
    async def perform(arguments: Shell) -> str:
        command = arguments.command
        if "\0" in command or len(command.encode()) > MAX_COMMAND_BYTES:
            raise ToolError(f"A command has no NUL and at most {MAX_COMMAND_BYTES:,} bytes.")
        done = await sandbox.shell_under(standby, command)
        standby.expect()
        sections = [f"Exit code {done.exit_code}."]
        if done.truncated:
            sections.append("[The start of the output is left out.]")
        if done.stdout:
            sections.append(done.stdout)
        if done.stderr:
            sections.append(f"Standard error:\n{done.stderr}")
        if refused := sandbox.explain_to_model(f"{done.stdout}\n{done.stderr}"):
            sections.append(refused)
        return "\n".join(sections)

    return define("shell", Shell, perform, changing=True)
