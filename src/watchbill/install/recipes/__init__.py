"""Recipes: job files that work as they are written, fitted to the repository that they are for."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from urllib.parse import urlsplit

from jinja2 import Environment, PackageLoader, StrictUndefined

from watchbill.agents.resolve import resolve_agent
from watchbill.base.errors import BadInput, suggest
from watchbill.base.files import create_file
from watchbill.base.home import Home
from watchbill.base.phrases import some
from watchbill.base.secrets import Secrets
from watchbill.config import load_config
from watchbill.install import ids
from watchbill.install.recipes.repository import Repository, examine

_GITHUB_SERVER = "github.mcp.json"


class Needs(Flag):
    NOTHING = 0
    GIT = auto()
    TESTS = auto()
    GITHUB = auto()
    COMMENTS = auto()


@dataclass(frozen=True)
class Recipe:
    name: str
    summary: str
    needs: Needs = Needs.NOTHING
    suffix: str = ".md"


_CODING, _ON_GITHUB = Needs.GIT | Needs.TESTS, Needs.GIT | Needs.GITHUB
RECIPES = {
    recipe.name: recipe
    for recipe in (
        Recipe("fix-tests", "Each night, fix the tests that fail, on a branch.", _CODING),
        Recipe("update-dependencies", "Each week, update what the tests still pass with.", _CODING),
        Recipe("update-docs", "Each week, keep the docs in step with the code.", Needs.GIT),
        Recipe("explain-ci", "Explain each failed CI run on GitHub.", _ON_GITHUB),
        Recipe(
            "triage-issues",
            "Triage each new issue on GitHub, with a comment that is held for you.",
            _ON_GITHUB | Needs.COMMENTS,
        ),
        Recipe("review-pr", "Review each new pull request on GitHub.", _ON_GITHUB),
        Recipe("commit-digest", "Each weekday, sum up the new commits.", suffix=".toml"),
        Recipe("watch", "Watch a web page or a log, and speak only when there is news."),
        Recipe("disk-report", "Say how full the disk is. Any model can do it.", suffix=".toml"),
    )
}


@dataclass(frozen=True)
class Made:
    file: Path
    is_new: bool
    """False when a file of that name was there, and was left alone."""
    fitted: dict[str, str]
    """What was found out about the repository, by label."""
    notes: tuple[str, ...] = ()


def find(typed: str) -> Recipe:
    """By its name, or by a part of it that fits no other."""
    wanted = ids.as_id(typed).replace("_", "-")
    fitting = [name for name in RECIPES if wanted in name or wanted.startswith(name)]
    if len(fitting) != 1:
        remedy = f"{suggest(wanted, fitting or RECIPES)} `watchbill new` describes them."
        raise BadInput("unknown-recipe", f"There is no recipe {typed[:60]!r}.", remedy)
    return RECIPES[fitting[0]]


def write(
    recipe: Recipe, folder: Path, home: Home, *, target: str | None = None, check: str | None = None
) -> Made:
    """`target` is what `watch` watches, and `check` takes the place of the test command."""
    file = folder.resolve() / f"{_chosen(recipe, target, check)[0]}{recipe.suffix}"
    if os.path.lexists(file):
        return Made(file, is_new=False, fitted={})
    text, made = fit(recipe, folder, home, target=target, check=check)
    create_file(file, text)
    return made


def _chosen(
    recipe: Recipe, target: str | None, check: str | None
) -> tuple[str, str, dict[str, object]]:
    """The job's name, its template, and the values for that."""
    if (target and recipe.name != "watch") or (check and Needs.TESTS not in recipe.needs):
        what = "--check" if check else "address or file"
        raise BadInput("usage", f"The recipe {recipe.name} takes no {what}.", "Leave it out.")
    return _watching(target) if recipe.name == "watch" else (recipe.name, recipe.name, {})


def fit(
    recipe: Recipe, folder: Path, home: Home, *, target: str | None, check: str | None
) -> tuple[str, Made]:
    """The job's text. Only the files that it needs beside it are written."""
    folder = folder.resolve()
    name, template, values = _chosen(recipe, target, check)
    file = folder / f"{name}{recipe.suffix}"
    repository = _repository(recipe, folder) if Needs.GIT in recipe.needs else None
    fitted = _fitted(recipe, repository, check) if repository else {}
    workspace = repository.folder if repository else folder
    values |= {
        "id": ids.claim(home, name, workspace),
        "name": name,
        "workspace": os.path.relpath(workspace, folder),
        "repository": repository,
        "server_file": os.path.relpath(folder / _GITHUB_SERVER, workspace),
        **fitted,
    }
    # A TOML template spells its id out, since `examples/` links to one of them as it is.
    text = _render(template + recipe.suffix, values)
    text = text.replace(f'\nid = "{name}"\n', f'\nid = "{values["id"]}"\n', 1)
    if Needs.COMMENTS in recipe.needs:
        create_file(folder / _GITHUB_SERVER, _render(_GITHUB_SERVER, {}))
    notes = tuple(_notes(recipe, repository, home, fitted.get("tests", "")))
    return text, Made(file, is_new=True, fitted=fitted, notes=notes)


def _repository(recipe: Recipe, folder: Path) -> Repository:
    found = examine(folder)
    if found is None:
        message = (
            f"The recipe {recipe.name} is for a git repository with a commit, and this is none."
        )
        raise BadInput("no-repository", message, "Go to one, or make the first commit.")
    if Needs.GITHUB in recipe.needs and found.is_elsewhere_than_github:
        raise BadInput(
            "not-on-github",
            f"The recipe {recipe.name} works only with GitHub, and this repository is on"
            f" {some(found.remote_hosts)}.",
            "For GitLab or Gitea, write a job with on.webhook or on.poll. If GitHub has a mirror,"
            " add it as a remote.",
        )
    return found


def _fitted(recipe: Recipe, repository: Repository, check: str | None) -> dict[str, str]:
    if Needs.TESTS not in recipe.needs:
        return {"base": repository.base}
    if command := (check or "").strip() or repository.test_command:
        return {"base": repository.base, "tests": command}
    remedy = f'Name it: watchbill new {recipe.name} --check "COMMAND"'
    raise BadInput("no-tests", f"No test command was found in {repository.folder}.", remedy)


def _watching(target: str | None) -> tuple[str, str, dict[str, object]]:
    target = (target or "").strip()
    if "://" not in target:
        path = shlex.quote(os.path.expanduser(target)) if target else "*.log"  # noqa: PTH111
        name = f"watch-{ids.as_id(Path(target).stem)}" if target else "watch"
        return name, "watch-log", {"logs": path, "must_exist": bool(target)}
    try:
        address = urlsplit(target)
    except ValueError:
        address = urlsplit("")
    if address.scheme not in ("http", "https") or not address.hostname or "@" in address.netloc:
        remedy = "Give one such as https://example.com/status, with no password in it."
        raise BadInput("invalid-input", "That is not the address of a web page.", remedy)
    site = address.netloc.removeprefix("www.")
    is_name = site[-1].isalpha()
    hosts = [site, f"www.{site}"] if is_name else [address.netloc]
    return f"watch-{ids.as_id(site)}", "watch-page", {"url": target, "hosts": hosts}


def _render(template: str, values: dict[str, object]) -> str:
    environment = Environment(
        loader=PackageLoader(__name__),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["quoted"] = lambda value: json.dumps(value, ensure_ascii=False)
    environment.filters["for_shell"] = shlex.quote
    return environment.get_template(template).render(values)


def _notes(recipe: Recipe, repository: Repository | None, home: Home, tests: str) -> Iterator[str]:
    """What the job still needs before it can run."""
    if recipe.name != "disk-report" and resolve_agent(load_config(home)).model.embedded:
        yield "The embedded model is too small for this. `watchbill init` sets up a better one."
    if repository and recipe.name == "update-dependencies" and not repository.manager:
        yield "No package manager was recognised. Add setup, so that verify gets the new versions."
    if repository and (tool := repository.tool_beyond_the_sandbox(tests)):
        yield (
            f"The tests use {tool}, and will run in a sandbox that has an empty home and no Docker."
            " In the file, add a setup that installs what they need, or change the command."
        )
    if repository and Needs.GITHUB in recipe.needs:
        if not any("github" in host for host in repository.remote_hosts):
            yield "This recipe works only with GitHub, and no remote of this repository is there."
        if not shutil.which("gh"):
            yield "It needs GitHub's command, gh. Install that."
        if not Secrets.load(home).get("GH_TOKEN"):
            yield f"Put GH_TOKEN in {home.secrets_file}. `gh auth token` prints one."
