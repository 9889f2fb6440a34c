"""The bubblewrap command line: an empty machine that holds Python and this package, read-only."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import d2l_ext
from d2l_ext import resources
from d2l_ext.classroom.sandbox.pythons import Python, python_at

PACKAGE = Path(d2l_ext.__file__).resolve().parent
SCRATCH = Path("/dev/shm")  # the one writable folder; multiprocessing needs this one to be
PROGRAMS = "/programs"  # where `!python` is found

_SYSTEM = ("/usr/bin", "/usr/lib", "/usr/lib64", "/bin", "/lib", "/lib64")
_LINKER = ("/etc/ld.so.cache", "/etc/alternatives")


def command(python: Python, private: Iterable[Path] = ()) -> list[str]:
    """The words to put before a program. `private` stays unseen even inside a visible folder."""
    # Never a whole prefix: that may be a home folder, or hold one.
    prefix = python.base
    its_own = (python.program, prefix / "lib", prefix / "lib64", *python.libraries)
    programs = [prefix / "bin"] * (prefix / "conda-meta").is_dir()  # its libraries link to them
    wanted = (*programs, *map(Path, _SYSTEM + _LINKER), *its_own, PACKAGE, resources.DATA)
    visible = {path for path in wanted if path.exists()}
    other_installs = [*prefix.glob("lib/python*/*-packages/d2l_ext/bundled/notebooks")]
    other_installs += (folder / "d2l_ext/bundled/notebooks" for folder in python.libraries)
    secret = {Path.home(), resources.ROOT, resources.NOTEBOOKS, *other_installs, *private}
    covered = set(_places_seen(secret, visible)) - visible

    words = ["bwrap", "--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--as-pid-1"]
    words += ["--die-with-parent", "--new-session", "--proc", "/proc", "--dev", "/dev"]
    words += ["--tmpfs", str(SCRATCH)]
    for name in ("python", "python3"):
        words += ["--symlink", str(python.program), f"{PROGRAMS}/{name}"]
    for path in sorted(visible | covered):  # a folder sorts before what it holds
        if path in visible:
            words += ["--ro-bind", str(path), str(path)]
        elif path.is_dir():
            words += ["--tmpfs", str(path)]
        else:
            words += ["--ro-bind", "/dev/null", str(path)]
    if not any(path.is_relative_to("/tmp") for path in visible):
        words += ["--symlink", str(SCRATCH), "/tmp"]
    for folder in (*filter(Path.is_dir, covered), "/dev", "/"):
        words += ["--remount-ro", str(folder)]
    return [*words, "--chdir", "/", "--"]


def _places_seen(secret: set[Path], visible: set[Path]) -> Iterator[Path]:
    """Where each secret would show, under every name of a visible folder (/lib is /usr/lib)."""
    for path in (path.resolve() for path in secret if path.exists()):
        for folder in visible:
            if path.is_relative_to(folder.resolve()):
                yield folder / path.relative_to(folder.resolve())


def obstacle() -> str | None:
    """Why code cannot be confined on this machine, or None if it can."""
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not installed; grade on Linux, and install it"
    python = python_at(sys.executable)
    words = [*command(python), str(python.program), "-I", "-S", "-c", ""]
    trial = subprocess.run(words, capture_output=True, text=True, check=False)
    if not trial.returncode:
        return None
    return (
        f"bubblewrap does not work here ({trial.stderr.strip()}). On Ubuntu 24.04 AppArmor blocks "
        "it: install apparmor-profiles, link /usr/share/apparmor/extra-profiles/"
        "bwrap-userns-restrict into /etc/apparmor.d/, and reload AppArmor. In a container, grade "
        "on the host"
    )
