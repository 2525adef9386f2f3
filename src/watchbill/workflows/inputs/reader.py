"""The text of files, folders and URLs, by a workflow's frozen reader."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from watchbill.base.errors import BadInput
from watchbill.base.home import Home
from watchbill.base.secrets import Secrets
from watchbill.workflows.inputs import urls
from watchbill.workflows.inputs.files import NoFileMatches, files_in
from watchbill.workflows.inputs.reading_process import PLAIN, Document, read_all
from watchbill.workflows.inputs.sources import Download, Unread
from watchbill.workflows.kernel.materials import PART
from watchbill.workflows.programs.workflow import Workflow
from watchbill.workflows.results.store import RunFolder
from watchbill.workflows.running.progress import Voice

MAX_PDF_CHARACTERS = 1_000_000
"""For an input that is no material, and so has no limit of the spec's."""

_ALWAYS_MEASURED = 200_000
"""So much of a PDF is read under any limit, so that a refusal can say whether --long would do."""


class _Source(NamedTuple):
    name: str
    path: Path
    optional: bool = False
    """One bad file does not spoil a folder: it is listed as not read."""


@dataclass
class Notes:
    """What reading leaves for the run's record and folder."""

    unread: list[Unread] = field(default_factory=list)
    fetched: dict[str, urls.Fetched] = field(default_factory=dict)

    @classmethod
    def kept_in(cls, folder: RunFolder) -> "Notes":
        """Those of an earlier run, for one that goes on with its materials."""
        run = folder.stored_run()
        fetched = {
            each.url: urls.Fetched(folder.stored_download(each.file), Path(each.file).suffix)
            for each in run.downloads
        }
        return cls(list(run.unread), fetched)

    def for_record(self, secrets: Secrets) -> tuple[list[Unread], list[Download], dict[str, bytes]]:
        """With the files to store. Known secrets are blanked out of all three."""
        unread = [Unread(**secrets.redact(each.model_dump())) for each in self.unread]
        downloads, files = [], {}
        for number, (url, fetched) in enumerate(self.fetched.items(), start=1):
            name = f"fetched-{number}{fetched.suffix}"
            text: str = secrets.redact(fetched.body.decode(errors="surrogateescape"))
            files[name] = text.encode(errors="surrogateescape")
            digest = sha256(files[name]).hexdigest()
            downloads.append(Download(url=secrets.redact(url), file=name, sha256=digest))
        return unread, downloads, files


@dataclass(frozen=True)
class Reader:
    workflow: Workflow
    say: Voice = lambda line: None
    fetch: Callable[[str], urls.Fetched] = urls.refuse
    notes: Notes = field(default_factory=Notes)

    def text(self, path: Path) -> str:
        """For an input that is plain text, in which a slide's or a sheet's name is just a line."""
        (text,) = self._read([_Source(path.name, path)], MAX_PDF_CHARACTERS)
        return (text or "").replace(PART, "")

    def materials(
        self, entries: Sequence[str], folder: Path, home: Home | None = None
    ) -> list[list[dict[str, str]]]:
        """The materials of each entry, which is a URL, or a file or a folder within `folder`."""
        limits = self.workflow.material_limits
        with TemporaryDirectory() as downloads:
            self._check_count(len(entries))
            groups = [self._sources(entry, folder, Path(downloads), home) for entry in entries]
            sources = [source for group in groups for source in group]
            self._check_count(len(sources))
            texts = self._read(sources, max(limits["maxEach"], _ALWAYS_MEASURED))
        names = [source.name for source, text in zip(sources, texts, strict=True) if text]
        if sources and not names:
            reasons = [each.where for each in self.notes.unread if each.kind == "file"]
            raise BadInput("no-materials", "\n".join(reasons[:10]), "Give a file that can be read.")
        made = iter(self.workflow.as_materials(names, list(filter(None, texts))))
        was_read = iter(texts)
        return [[next(made) for _ in group if next(was_read)] for group in groups]

    def _check_count(self, count: int) -> None:
        limits = self.workflow.material_limits
        if count > limits["maxMaterials"]:  # The normaliser would say so after reading all.
            message = f"There are {count:,} materials; the limit is {limits['maxMaterials']}."
            raise BadInput("input-too-large", message, limits.get("remedy", "Give fewer."))

    def _sources(
        self, entry: str, folder: Path, downloads: Path, home: Home | None
    ) -> list[_Source]:
        if urls.is_url(url := entry.strip()):
            self.say(f"Fetching {url.partition('?')[0].rpartition('@')[2]} ...")
            fetched = self.notes.fetched[url] = self.fetch(url)
            path = downloads / f"{len(self.notes.fetched)}{fetched.suffix}"
            path.write_bytes(fetched.as_file)
            return [_Source(url, path)]
        if not (folder / entry).is_dir():
            return [_Source(entry, folder / entry)]
        documents, others = files_in(folder / entry, home)
        if not documents:
            message = f"The folder {entry} holds no document."
            raise NoFileMatches("no-materials", message, "Check that it is the right folder.")
        self.notes.unread += [Unread(source=entry, kind="files", where=name) for name in others]
        return [_Source(str(Path(entry, name)), folder / entry / name, True) for name in documents]

    def _read(self, sources: Sequence[_Source], max_characters: int) -> list[str | None]:
        paths = [source.path for source in sources]
        texts = []
        with closing(read_all(self.workflow, paths, max_characters)) as results:
            for source in sources:
                if source.path.suffix.lower() not in PLAIN and not urls.is_url(source.name):
                    self.say(f"Reading {source.path.name} ...")
                texts.append(self._noted(source, next(results)))
        return texts

    def _noted(self, source: _Source, result: Document | BadInput) -> str | None:
        name = source.name
        if isinstance(result, Document):
            found = [Unread(source=name, kind=kind, where=where) for kind, where in result.unread]
            self.notes.unread += found
            return result.text
        message = result.message.replace(str(source.path), name)
        if not source.optional or result.code == "input-too-large":
            raise BadInput(result.code, message, result.remedy)
        self.notes.unread.append(Unread(source=name, kind="file", where=message.removesuffix(".")))
        return None
