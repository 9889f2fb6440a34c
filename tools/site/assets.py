"""The site's scripts, styles and fonts, and the Python that its live figures run."""

import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from d2l_ext.plots.style import COLORS, OTHER_COLORS, REFERENCE_COLOR
from d2l_ext.resources import DATA, ROOT
from tools.site.sources import HERE
from tools.site.supplies import MODULES, node_program, numpy_wheel

COPIED = {
    "katex": ["katex/dist/katex.min.css"],
    "katex/fonts": ["katex/dist/fonts/*.woff2"],
    "reveal": ["reveal.js/dist/reveal.css"],
    "fonts": ["@fontsource/inconsolata/files/inconsolata-latin-400-normal.woff2"],
    "python": ["pyodide/*.wasm", "pyodide/python_stdlib.zip", "pyodide/pyodide-lock.json"],
}
# The parts of d2l_ext that a browser can neither run nor needs.
NOT_IN_BROWSER = {
    "classroom",
    "cli",
    "compiler",
    "fused",
    "lessons",
    "plots",
    "reproduction",
    "sweeps",
}


def copy_into(folder: Path, file: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, folder)


def write_assets(static: Path) -> int:
    """Fill the folder `static`, and return how many bytes the browser's Python is."""
    for folder, patterns in COPIED.items():
        for pattern in patterns:
            for file in MODULES.glob(pattern):
                copy_into(static / folder, file)
    _bundle(static, ["page", "search", "deck"], "--format=iife")
    _bundle(
        static / "live",
        ["figure", "worker"],
        "--format=esm",
        "--splitting",
        "--external:node:*",
        "--external:ws",
    )
    (static / "colors.css").write_text(_colors(), encoding="utf-8")
    (static / "licences.txt").write_text("\n\n".join(_licences()), encoding="utf-8")
    _pack_python(static / "python" / "packages.zip")
    return sum(file.stat().st_size for file in (static / "python").iterdir())


def _bundle(folder: Path, scripts: list[str], *options: str) -> None:
    entries = [str(HERE / "js" / f"{script}.js") for script in scripts]
    esbuild = [node_program("esbuild"), "--bundle", "--minify", "--log-level=warning"]
    subprocess.run([*esbuild, *entries, *options, f"--outdir={folder}"], check=True)


def _colors() -> str:
    colors = {str(number): rgb for number, rgb in enumerate(OTHER_COLORS)}
    colors |= {**COLORS, "reference": REFERENCE_COLOR}
    return f":root {{ {' '.join(f'--color-{name}: {rgb};' for name, rgb in colors.items())} }}\n"


def _licences() -> Iterator[str]:
    for file in sorted([*MODULES.glob("*/LICENSE*"), *MODULES.glob("@*/*/LICENSE*")]):
        yield f"== {file.parent.relative_to(MODULES).as_posix()}\n{file.read_text('utf-8')}"


def browser_files() -> dict[Path, Path]:
    """The files that the browser's Python gets besides NumPy, and the name of each there."""
    package = ROOT / "d2l_ext"
    modules = package.rglob("*.py")
    wanted = [path for path in modules if path.relative_to(package).parts[0] not in NOT_IN_BROWSER]
    ours = sorted([*wanted, *(HERE / "live").glob("*.py"), DATA / "airfoil_self_noise.dat"])
    needed = (file for file in metadata.files("cloudpickle") or () if file.suffix != ".pyc")
    return {path: path.relative_to(ROOT) for path in ours} | {
        Path(file.locate()): Path(file) for file in needed
    }


def _pack_python(archive: Path) -> None:
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for file, place in browser_files().items():
            packed.write(file, place)
        with zipfile.ZipFile(numpy_wheel()) as numpy:
            for name in numpy.namelist():
                if "/tests/" not in name and not name.endswith((".pyi", ".h", ".a", "/")):
                    packed.writestr(name, numpy.read(name))
