"""Each host as its owner has it: their own settings, and a conversation started with no help."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.commands import PATIENCE
from tests.support.hosts import FOLDER
from tests.support.model_server import call, say

KEY = "placeholder-key-of-twenty"
SUBTASK = "You are the helper. Edit it."


class Seat:
    name = ""
    """What its program is called."""

    def __init__(self, host, account, model, cli):
        self.host, self.model, self.cli = host, model, cli
        self.folder = account / f".{self.name}"
        self.folder.mkdir()
        self.settings_file, text = self.own_settings()
        self.settings_file.write_text(text)
        self._bin = account / "bin"
        self._bin.mkdir()
        (self._bin / self.name).symlink_to(host.program)

    def environment(self):
        path = [self._bin, FOLDER / "pnpm/node_modules/.bin", os.environ["PATH"]]
        return {
            "PATH": os.pathsep.join(map(str, path)),
            "LAB_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DSH_TELEMETRY_DISABLED": "1",
            "npm_config_update_notifier": "false",
        }

    def install(self, *options, code=0):
        return self.cli.json("install", self.host.runner, "--yes", *options, code=code)

    def run(self, *arguments, prompt=""):
        return subprocess.run(
            [self.host.program, *arguments],
            input=prompt,
            capture_output=True,
            text=True,
            timeout=5 * PATIENCE,  # For a whole conversation.
        )

    def start(self, *arguments, log):
        with log.open("w") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            return subprocess.Popen([self.host.program, *arguments], **streams)

    def converse(self, *steps, prompt="Go on.", helper=()):
        """One headless conversation. It gives all that the model was shown."""
        self.script(steps, helper)
        done = self.run(*self.headless(), prompt=prompt)
        assert done.returncode == 0, done
        return self.shown

    def script(self, steps, helper=()):
        scripts = {False: iter(steps), True: iter(helper)}
        self._first = len(self.model.requests)
        self._mishaps = []

        def answer(request):
            step = next(scripts[self.is_helper(request)], say("Done."))
            try:
                while callable(step):
                    step = step(request)
            except Exception as error:  # Or the host would retry, and hide it.
                error.add_note(f"Tools: {request.tool_names}\nResults: {request.tool_results}")
                self._mishaps.append(error)
                return say("Done.")
            return step

        self.model.script(answer)

    @property
    def requests(self):
        return self.model.requests[self._first :]

    @property
    def shown(self):
        if self._mishaps:
            raise self._mishaps[0]
        return "\n".join(request.text for request in self.requests)

    def is_helper(self, request):
        return SUBTASK in request.text

    def shell(self, command):
        return call(self.host.command(command))


def use(tool, **arguments):
    """A step that calls a tool, under whatever prefix the host offers it."""

    def step(request):
        (name,) = [name for name in request.tool_names if name.endswith(f"__{tool}")]
        return call((name, arguments))

    return step


class Dsh(Seat):
    name = "dsh"

    def own_settings(self):
        lab = {"api": "openai-completions", "baseURL": self.model.url, "apiKeyEnv": "LAB_KEY"}
        lab["models"] = [{"id": "m", "contextWindow": 200_000, "maxTokens": 1000}]
        return self.folder / "cordis.patch.yml", (
            "# My model.\n"
            f"- id: llm-pi-ai\n  config:\n    providers:\n      lab: {json.dumps(lab)}\n"
            "- id: agent-default-model\n  config: {provider: lab, model: m}\n"
            "- id: session-title-llm\n  disabled: !!js true\n"
        )

    @property
    def bundle(self):
        return self.folder / "node_modules/watchbill"

    def headless(self):
        tools = self.bundle / "tools.patch.yml"
        return ["--profile", "headless", *(["--patch", tools] if tools.exists() else []), "-"]

    def delegate(self):
        return call(("subagent", {"description": "Help", "prompt": SUBTASK}))


class ClaudeCode(Seat):
    name = "claude"

    def own_settings(self):
        env = {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.model.url.removesuffix("/v1")}
        # A script cannot search for a tool, or wait for one.
        env |= {"ENABLE_TOOL_SEARCH": "false", "MCP_CONNECTION_NONBLOCKING": "false"}
        env["MCP_CONNECT_TIMEOUT_MS"] = env["MCP_TIMEOUT"] = str(PATIENCE * 1000)
        servers = ("watchbill", "wb-todo")
        allowed = ["Bash", "Agent", *(f"mcp__plugin_watchbill_{server}" for server in servers)]
        settings = {"model": self.host.model, "env": env, "permissions": {"allow": allowed}}
        return self.folder / "settings.json", json.dumps(settings)

    def headless(self):
        return ["--print", "--permission-mode=dontAsk"]

    def delegate(self):
        task = {"description": "Help", "prompt": SUBTASK, "run_in_background": False}
        return call(("Agent", task))


class Codex(Seat):
    name = "codex"

    def own_settings(self):
        return self.folder / "config.toml", (
            'model = "scripted"  # Mine.\nmodel_provider = "lab"\n'
            "check_for_update_on_startup = false\nanalytics.enabled = false\n\n"
            "[features]\napps = false\nremote_plugin = false\n\n"
            f'[model_providers.lab]\nname = "lab"\nbase_url = "{self.model.url}"\n\n'
            f'[projects."{Path.cwd()}"]\ntrust_level = "trusted"\n'
        )

    def headless(self):
        return ["exec", "--sandbox=workspace-write"]

    def delegate(self):
        return use("spawn_agent", message=SUBTASK)


SEATS = {"dsh": Dsh, "claude-code": ClaudeCode, "codex": Codex}
