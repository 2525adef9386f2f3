"""A package's command. Its options are made from the workflow's input contract."""

import json
import re
import shutil
import sys
from argparse import ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from watchbill.workflows.hosting import Package, WatchbillError

from .names import command_name
from .plugins import HOSTS, export

_INPUT = "input:"
_TEXT_FILE = "file:"


def main() -> None:
    try:
        package = Package(Path(__file__).parents[1])
        options = _parser(package).parse_args()
        sys.exit(options.perform(package, options))
    except WatchbillError as error:
        if "--json" in sys.argv:
            details = {"code": error.code, "message": error.message, "remedy": error.remedy}
            _print_json({"error": details})
        _note(f"Error [{error.code}]: {error.message}\n{error.remedy}")
        sys.exit(error.exit_code)


def _parser(package: Package) -> ArgumentParser:
    about = _inert(package.spec["description"]).replace("%(", "% (")  # Or it is a format.
    parser = ArgumentParser(prog=command_name(package.spec["id"]), description=about)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    run = commands.add_parser("run", help="Run the workflow once.")
    serve = commands.add_parser("mcp", help="Serve it as an MCP tool on standard input and output.")
    write = commands.add_parser("export", help="Write it out as a plugin for a host.")
    info = commands.add_parser("info", help="Show its hashes, and whether it has run here.")
    for each, perform in ((run, _run), (serve, _serve), (write, _export), (info, _info)):
        each.set_defaults(perform=perform)
        each.add_argument("--json", action="store_true", help="Print one JSON value only.")
    for each in (run, serve):
        each.add_argument("--model", help="PROVIDER:MODEL.")
        each.add_argument("--preset", default="default", help="A preset from config.toml.")
    serve.add_argument("--workspace", type=Path, default=Path(), help="The files it may read.")
    write.add_argument("host", type=str.lower, choices=HOSTS)
    write.add_argument("folder", type=Path)
    run.set_defaults(files=[])
    if package.takes_files:
        run.add_argument("files", nargs="*", metavar="FILE", help="A document, a folder or a URL.")
    run.add_argument("--inputs", type=Path, help="A JSON or YAML file of inputs.")
    run.add_argument("--timeout", default="1h", help="When to give up. Default: 1h.")
    run.add_argument("--out", type=Path, help="A folder for a copy of the outputs.")
    for name, schema in package.spec["inputContract"]["properties"].items():
        if not (package.takes_files and name == "materials"):
            _add_input(run, name, schema if isinstance(schema, dict) else {})
    run.set_defaults(resume=None)
    with suppress(ArgumentError):  # An input may have that name.
        run.add_argument("--resume", metavar="RUN", help="Reuse the answers of an earlier run.")
    return parser


def _add_input(parser: ArgumentParser, name: str, schema: dict[str, Any]) -> None:
    """An input whose name makes no free option can still be given with --inputs."""
    words = re.sub("(?<=[a-z0-9])(?=[A-Z])|_", "-", name).lower()
    if not re.fullmatch(r"\w[\w-]*", words):
        return
    about = _inert(schema.get("description", "")).replace("%", "%%")
    items = schema.get("items")
    options: dict[str, Any] = {"type": _json_value, "metavar": "JSON", "help": about}
    if schema.get("type") in ("integer", "number"):
        options["metavar"] = "N"
    elif schema.get("type") == "string":
        options |= {"type": str, "metavar": "TEXT"}
    elif isinstance(items, dict) and items.get("type") == "string":
        options = {"action": "append", "metavar": "TEXT", "help": f"{about} Repeat for each."}
    with suppress(ArgumentError):
        parser.add_argument(f"--{words}", dest=_INPUT + name, **options)
        if schema.get("type") == "string":
            about = f"Read --{words} from a file."
            parser.add_argument(
                f"--{words}-file", dest=_TEXT_FILE + name, metavar="FILE", help=about
            )


def _json_value(typed: str) -> Any:
    try:
        return json.loads(typed)
    except (ValueError, RecursionError):
        raise ArgumentTypeError(f"{typed[:40]!r} is not JSON, such as 2 or true") from None


def _run(package: Package, options: Namespace) -> int:
    inputs = {}
    for key, value in vars(options).items():
        if value is not None and key.startswith(_INPUT):
            inputs[key.removeprefix(_INPUT)] = value
        elif value is not None and key.startswith(_TEXT_FILE):
            inputs[key.removeprefix(_TEXT_FILE)] = package.read_text(Path(value))
    report = package.run_for_owner(
        inputs_file=options.inputs,
        inputs=inputs,
        files=options.files,
        preset=options.preset,
        model=options.model,
        timeout=options.timeout,
        out=options.out,
        say=_note,
        resume=options.resume,
    )
    if options.json:
        _print_json(report.record)
    else:
        print(report.markdown, flush=True)
    for line in report.closing_words:
        _note(line)
    return 0 if report.succeeded else 1


def _serve(package: Package, options: Namespace) -> int:
    from .tool import serve

    serve(package, options.workspace, options.preset, options.model)
    return 0


def _export(package: Package, options: Namespace) -> int:
    folder = options.folder.resolve()
    steps = export(package, options.host, folder)
    command = command_name(package.spec["id"])
    if options.host != "dsh" and not shutil.which(command):
        _note(f"The plugin starts {command}, which is not on PATH. Add its folder to the host's.")
    if options.json:
        _print_json({"folder": str(folder), "install": steps})
    else:
        print(_inert("\n  ".join([f"Wrote {folder}. To install it:", *steps])))
    return 0


def _info(package: Package, options: Namespace) -> int:
    facts = package.describe()
    if options.json:
        _print_json(facts)
        return 0
    for key, value in facts.items():
        shown = ", run ".join(value.values()) if isinstance(value, dict) else value
        print(f"{key.replace('_', ' '):<17}{'not yet' if value is None else shown}")
    return 0


def _print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def _note(text: str) -> None:
    print(_inert(text), file=sys.stderr, flush=True)


def _inert(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)
