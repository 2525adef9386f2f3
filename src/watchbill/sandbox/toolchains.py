"""What of the machine a command may read: the system's programs, and the owner's toolchains.

Both are allowlists. A toolchain is given by its folders of programs and libraries, never whole,
because credentials lie beside those (`~/.cargo/credentials.toml`, a Node prefix's `etc/npmrc`).
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from watchbill.sandbox.reach import Access, Rule

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /gnu/store /run/current-system/sw
    /sys/devices/system/cpu
    /etc/alternatives /etc/ld.so.cache /etc/ld-musl-*.path /etc/passwd /etc/group
    /etc/nsswitch.conf /etc/hosts /etc/resolv.conf /etc/services /etc/protocols /etc/localtime
    /etc/timezone /etc/os-release /etc/debian_version /etc/mime.types /etc/apache2/mime.types
    /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates /etc/crypto-policies
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/cert.pem /etc/pki/tls/openssl.cnf
    /etc/fonts /etc/python3* /etc/perl /etc/php /etc/R /etc/java /etc/java-* /etc/maven/m2.conf
    /etc/maven/logging
    /System/Library /System/Cryptexes /System/Volumes/Preboot/Cryptexes /Library/Apple
    /Library/Developer /Library/Frameworks /Library/Java /Applications/Xcode*.app
    /private/var/db/timezone /private/var/db/dyld /private/var/select
"""
_BENEATH_USR = ("/usr/local/etc", "/usr/local/var", "/usr/etc")
"""Where programs that were installed by hand keep their settings and data."""

_PARTS = ("bin", "sbin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
_MORE_PARTS = {
    # What a prefix holds, and the other parts that it then needs.
    "shims": ("shims", "versions", "version", "installs", "plugins", "rbenv.d"),
    "conda-meta": ("conda-meta", "share", "ssl", "*-conda-*"),
    "Cellar": ("Cellar", "opt", "share", "Frameworks", "etc/ca-certificates", "etc/openssl*"),
    "bin/go": ("pkg", "src", "go.env", "VERSION"),
    "bin/java": ("conf", "jmods", "release"),
    "bin/volta": ("tools",),
}
_PROGRAM_FOLDERS = ("bin", "sbin", "shims", "condabin")
_MANAGERS = {
    # A program, the variable that tells it where its toolchains are, and the default.
    # These folders hold no credentials.
    "rustup": ("RUSTUP_HOME", ".rustup"),
    "pyenv": ("PYENV_ROOT", ".pyenv"),
    "uv": ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    "asdf": ("ASDF_DATA_DIR", ".asdf"),
    "mise": ("MISE_DATA_DIR", ".local/share/mise"),
}
_AUTHORITIES = """
    SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE PIP_CERT NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
    CARGO_HTTP_CAINFO
"""
_MAX_LINKS = 20


@cache
def system() -> tuple[Rule, ...]:
    found = [path for pattern in _SYSTEM.split() for path in Path("/").glob(pattern[1:])]
    hidden = [Path(path) for path in _BENEATH_USR if any(Path(path).glob("*"))]
    return (*readable(*found), *(Rule(path.resolve(), Access.HIDDEN) for path in hidden))


def on_path() -> Iterator[Rule]:
    """What the owner's `PATH` leads to, and what those programs are told to use."""
    folders = [f for f in search_path() if not _is_system(f) or f == Path("/usr/local/bin")]
    links: list[Path] = []
    for folder in folders:
        yield from _beside(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            links += (Path(entry) for entry in entries if entry.is_symlink())
    yield from programs(*links)
    yield from readable(*{path for _, path in (*_managers(), *_authorities())})


def variables() -> dict[str, str]:
    """Where toolchains are, which `HOME` no longer tells, and which authorities to trust."""
    return {variable: str(path) for variable, path in (*_managers(), *_authorities())}


def programs(*paths: Path) -> Iterator[Rule]:
    """Programs that the owner named, each link on the way, and what they are installed with."""
    folders: dict[Path, None] = {}  # A thousand links can share one.
    for path in (step for each in paths for step in _way_to(each) if not _is_system(step.parent)):
        packages = [each for each in path.parents if each.name == "node_modules"]
        packages += [each for each in path.parents[:2] if (each / "__init__.py").exists()]
        if packages:
            yield from readable(packages[-1])
        elif path.parent.name in _PROGRAM_FOLDERS:
            folders[path.parent] = None
        else:
            yield from readable(path)
    for folder in folders:
        yield from _beside(folder)


def python_of(environment: Path) -> Iterator[Rule]:
    """The Python that a virtual environment was made from.

    A model may have written the environment, so it is believed only where it names a real Python.
    """
    with suppress(OSError, ValueError):
        settings = environment / "pyvenv.cfg"
        if not settings.is_file():
            return
        with settings.open(errors="replace") as file:
            named = re.search(r"(?m)^home\s*=\s*(/.*?)\s*$", file.read(8192))
        if named is None:
            return
        interpreters = (Path(named[1], "python3"), environment / "bin/python")
        for prefix in {Path(named[1]).parent, *(p.resolve().parent.parent for p in interpreters)}:
            if any(prefix.glob("lib*/p*3*/os.py")):
                yield from readable(*(prefix / part for part in _PARTS))


def search_path() -> list[Path]:
    typed = os.environ.get("PATH", os.defpath).split(os.pathsep)
    return [Path(os.path.normpath(each)) for each in dict.fromkeys(typed) if each.startswith("/")]


def readable(*paths: Path) -> Iterator[Rule]:
    """Each that exists, where it really is and also where it was named."""
    account = Path(os.path.realpath(Path.home()))
    for path in paths:
        real = Path(os.path.realpath(path))
        if os.access(real, os.F_OK) and not account.is_relative_to(real):
            yield Rule(real, Access.READ)
            if real != path:
                yield Rule(real, Access.READ, at=path)


def _way_to(program: Path) -> Iterator[Path]:
    for _ in range(_MAX_LINKS):
        if not program.is_file():
            return
        yield program
        if not program.is_symlink():
            return
        program = Path(os.path.normpath(program.parent.resolve() / program.readlink()))


def _beside(folder: Path) -> Iterator[Rule]:
    """A folder of programs, and the other parts of the prefix that it is in."""
    yield from readable(folder)
    prefix = folder.parent
    if folder.name == ".bin" and prefix.name == "node_modules":
        yield from readable(prefix)
    if folder.name not in _PROGRAM_FOLDERS or prefix == Path.home() or _is_system(folder):
        return
    yield from readable(*(prefix / part for part in _PARTS))
    for sign, parts in _MORE_PARTS.items():
        if os.access(prefix / sign, os.F_OK):
            yield from readable(*(found for part in parts for found in prefix.glob(part)))
    yield from python_of(prefix)


def _managers() -> Iterator[tuple[str, Path]]:
    folders = search_path()
    for name, (variable, usual) in _MANAGERS.items():
        data = Path(os.environ.get(variable) or Path.home() / usual)
        uses = (os.access(each / name, os.X_OK) or each.parent == data for each in folders)
        if data.is_dir() and any(uses):
            yield variable, data


def _authorities() -> Iterator[tuple[str, Path]]:
    """Where a network inspects TLS, nothing downloads without these. One with a key is left out."""
    for variable in _AUTHORITIES.split():
        path = Path(os.environ.get(variable, ""))
        with suppress(OSError):
            content = path.read_bytes() if path.is_absolute() and path.is_file() else b""
            if b"CERTIFICATE-----" in content and b"PRIVATE KEY" not in content:
                yield variable, path


def _is_system(folder: Path) -> bool:
    return folder.parts[1:2] in (("usr",), ("bin",), ("sbin",))
