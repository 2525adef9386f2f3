import asyncio
import os
import subprocess
import sys
import tracemalloc

import psutil
import pytest

from tests.support.model_server import call
from tests.support.trees import TREE, started, survivors
from watchbill.base.cancel import CancelReason
from watchbill.base.failures import Failed
from watchbill.base.processes import in_shell, run_program, supervised


def command(text, cwd, **options):
    return run_program(
        in_shell(text), cwd=cwd, run_id="run-1", **{"env": {}, "max_bytes": 1000} | options
    )


def run(text, cwd, **options):
    return asyncio.run(command(text, cwd, **options))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("echo 好; echo oh >&2; exit 3", (3, "好\n", "oh\n")),
        ("cat", (0, "", "")),
        (r"printf 'a\377'", (0, "a\ufffd", "")),
        ("yes | head -n 1", (0, "y\n", "")),
        ("kill 0", (143, "", "")),
    ],
)
def test_a_command_gives_its_code_and_output(tmp_path, text, expected):
    done = run(text, tmp_path)
    assert (done.exit_code, done.stdout, done.stderr, done.truncated) == (*expected, False)


def test_the_environment_is_minimal_and_marked(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-ambient")
    text = 'echo "$OPENAI_API_KEY|$EXTRA|$WATCHBILL_RUN|$HOME"'
    done = run(text, tmp_path, env={"EXTRA": "x", "WATCHBILL_RUN": "other"})
    assert done.stdout == f"|x|run-1|{os.environ['HOME']}\n"


@pytest.mark.parametrize(("keep_end", "kept_text"), [(False, "start"), (True, "end.\n")])
def test_a_flood_of_output_takes_little_memory(tmp_path, keep_end, kept_text):
    tracemalloc.start()
    text = "echo start; head -c 30000000 /dev/zero; echo end."
    done = run(text, tmp_path, max_bytes=5, keep_end=keep_end)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (done.exit_code, done.stdout, done.truncated) == (0, kept_text, True)
    assert peak < 5_000_000


def test_a_missing_folder_is_a_typed_failure(tmp_path):
    with pytest.raises(Failed) as caught:
        run("true", tmp_path / "gone")
    assert caught.value.failure.code == "missing-workspace"


def test_the_tree_dies_when_the_command_ends(tmp_path):
    assert run(TREE, tmp_path).exit_code == 0
    assert survivors(started(tmp_path)) == []


def test_the_tree_dies_on_a_system_that_hands_over_no_orphans(tmp_path):
    python, *flags, supervisor, parent, folder, terms = supervised([])
    as_macos = (
        f"import runpy, sys; main = runpy.run_path({supervisor!r})['main'];"
        f"sys.path.append({folder!r}); import psutil; sys.platform = 'darwin';"
        f"main([{parent!r}, {folder!r}, {terms!r}, '/bin/sh', '-c', {TREE!r}])"
    )
    subprocess.run([python, *flags, "-c", as_macos], cwd=tmp_path, check=True)
    assert survivors(started(tmp_path)) == []


def test_the_tree_dies_when_a_turn_is_cancelled(bench):
    bench.server.script(call(("shell", {"command": f"{TREE}; sleep 60"})))
    running = bench.start(tools=["shell"])
    tree = started(bench.workspace)
    assert len(survivors(tree)) == 3
    bench.cancel.set(CancelReason.OWNER)
    reply = running.result(10)
    assert survivors(tree) == []
    assert (reply.failure.code, reply.failure.phase, reply.usage.tokens) == (
        "cancelled",
        "tool",
        15,
    )
    assert [(each.allowed, each.changing) for each in reply.tool_calls] == [(True, True)]


@pytest.mark.parametrize("steps", range(1, 6))
def test_a_cancel_while_starting_leaves_nothing(tmp_path, steps):
    async def start_and_cancel():
        task = asyncio.create_task(command("sleep 60", tmp_path))
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=10)
        return task.cancelled()

    before = set(psutil.Process().children(recursive=True))
    assert asyncio.run(start_and_cancel())
    assert set(psutil.Process().children(recursive=True)) <= before


def test_the_tree_dies_when_watchbill_is_killed(tmp_path):
    program = (
        "import asyncio, pathlib, sys; from watchbill.base.processes import in_shell, run_program;"
        "argv = in_shell(sys.argv[1]);"
        "asyncio.run(run_program(argv, cwd=pathlib.Path(), run_id='r', env={}, max_bytes=9))"
    )
    with subprocess.Popen([sys.executable, "-c", program, f"{TREE}; sleep 60"], cwd=tmp_path) as it:
        tree = started(tmp_path)
        assert len(survivors(tree)) == 3
        it.kill()
    assert survivors(tree, patience=10) == []


def test_the_shell_tool_gets_passed_variables_and_the_model_does_not(bench):
    bench.secrets["DEPLOY"] = "deploy-secret"
    text = 'echo "$DEPLOY|$LAB_KEY|$(basename "$PWD")"; echo oh >&2; exit 2'
    result = bench.use("shell", {"pass_env": ["DEPLOY"]}, command=text)
    assert result == "Exit code 2.\n[redacted DEPLOY]||workspace\n\nStandard error:\noh\n"


def test_the_shell_tool_shows_both_ends_of_long_output(bench):
    result = bench.use("shell", command="seq 100000")
    assert result.startswith("Exit code 0.\n1\n")
    assert result.endswith("\n100000\n")
    assert len(result) < 31_000
