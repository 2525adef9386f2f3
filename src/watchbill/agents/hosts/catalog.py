"""What is known of each host without starting it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from watchbill.config.agents import Api


@dataclass(frozen=True)
class Login:
    """How a host can use the owner's subscription in place of a key."""

    provider: str
    base_url: str
    token_env: str | None = None
    """A variable that may hold a long-lived token, for where the stored login is out of reach."""
    limits_output: bool = True
    weaker: tuple[str, ...] = ()


@dataclass(frozen=True)
class Host:
    title: str
    module: str
    """The module beside this one that knows how to start it."""
    apis: tuple[Api, ...]
    example_model: str
    reading_tools: tuple[str, ...]
    changing_tools: tuple[str, ...]
    failure: str = "(?!)"
    """How the result of one of its own tools begins when the call failed."""
    runs_embedded: bool = False
    login: Login | None = None

    @property
    def tools(self) -> tuple[str, ...]:
        return self.reading_tools + self.changing_tools

    def has_failed(self, result: str, *, flagged: bool) -> bool:
        """A command's exit code is a result, though Claude Code flags it as an error."""
        return bool(re.match(self.failure, result)) or (
            flagged and not result.startswith("Exit code")
        )

    def own_name(self, listed: str) -> str | None:
        """How the host spells one of its tools, which may be listed in any letter case."""
        return next((name for name in self.tools if name.lower() == listed.lower()), None)


HOSTS: Mapping[str, Host] = {
    "dsh": Host(
        title="DeepSeek Harness",
        module="dsh",
        apis=(Api.OPENAI, Api.ANTHROPIC),
        example_model="deepseek:deepseek-flash",
        reading_tools=("read", "glob", "grep", "todo_write", "job_list", "job_output"),
        changing_tools=("write", "edit", "bash", "job_kill"),
        failure=r"(?s)Error: (?!.*\[exit code: \d+\])",
        runs_embedded=True,
    ),
    "claude-code": Host(
        title="Claude Code",
        module="claude_code",
        apis=(Api.ANTHROPIC,),
        example_model="anthropic:claude-sonnet-5",
        reading_tools=("Read", "Glob", "Grep"),
        changing_tools=("Write", "Edit", "NotebookEdit", "Bash"),
        login=Login("anthropic", "https://api.anthropic.com", "CLAUDE_CODE_OAUTH_TOKEN"),
    ),
    "codex": Host(
        title="Codex",
        module="codex",
        apis=(Api.OPENAI,),
        example_model="openai:gpt-5.5",
        reading_tools=("view_image",),
        changing_tools=("exec_command", "write_stdin", "apply_patch"),
        failure=r"(exec_command|write_stdin|apply_patch)( \w+)? failed|failed to |unable to ",
        login=Login(
            "openai",
            "https://chatgpt.com/backend-api/codex",
            limits_output=False,
            weaker=(
                "A ChatGPT login takes no limit on output, so max_output_tokens has no effect.",
            ),
        ),
    ),
}
