"""`make docs`: build the manual as a site in build/site. A broken link or anchor stops it.

The pages link to files as they lie in a checkout, such as `../CHANGELOG.md` or `examples/tour.py`. So the site is built
from a copy of the pages, in which each such file or folder has a page too.
"""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COPY = Path("build/manual")  # mkdocs.yml's docs_dir
CODE_OR_LINK = re.compile(r"(?ms)^ *```.*?^ *```|`[^`\n]*`|\]\((?!\w+:|#)([^)#\s]+)(#[^)]*)?\)")
IMAGES = (".png", ".svg", ".jpg")
UNSEARCHED = "---\nsearch:\n  exclude: true\n---\n"


def build(root: Path = ROOT) -> None:
    copy_pages(root)
    shutil.copy(Path(__file__).with_suffix(".css"), root / COPY)
    if subprocess.run([sys.executable, "-m", "zensical", "build", "--strict", "--clean"], cwd=root).returncode:
        raise SystemExit("The site was not built. The lines above say why")


def copy_pages(root: Path) -> None:
    """The README is among them so that its links are checked."""
    shutil.rmtree(root / COPY, ignore_errors=True)
    waiting = [root / "README.md", *root.glob("docs/**/*.md")]
    broken = []
    while waiting:
        source = waiting.pop()
        copy = place(root, source)
        if copy.exists():
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.suffix in IMAGES:
            shutil.copy(source, copy)
            continue
        text, linked = relinked(root, source)
        copy.write_text(text, encoding="utf-8")
        for target in linked:
            if target.exists():
                waiting.append(target)
            else:
                broken.append(f"{source.relative_to(root)} links to {target.relative_to(root)}, which does not exist")
    if broken:
        raise SystemExit("\n".join(broken))


def place(root: Path, source: Path) -> Path:
    """Where the copy has that file or folder."""
    if source.is_relative_to(root / "docs") and source.suffix in (".md", *IMAGES):
        return root / COPY / source.relative_to(root / "docs")
    name = source.name if source.suffix in (".md", *IMAGES) else f"{source.name}.md"
    return root / COPY / "repository" / source.relative_to(root).with_name(name)


def relinked(root: Path, source: Path) -> tuple[str, list[Path]]:
    """Its page, with links that hold in the copy; and the files that those lead to."""
    linked = []

    def relink(found: re.Match[str]) -> str:
        if not found[1]:
            return found[0]
        target = Path(os.path.normpath(source.parent / found[1]))
        if root not in target.parents:
            raise SystemExit(f"{source.relative_to(root)} links to {found[1]}, which is outside the repository")
        linked.append(target)
        path = Path(os.path.relpath(place(root, target), place(root, source).parent))
        return f"]({path.as_posix()}{found[2] or ''})"

    return CODE_OR_LINK.sub(relink, page_of(root, source)), linked


def page_of(root: Path, source: Path) -> str:
    if source.suffix == ".md":
        return source.read_text(encoding="utf-8")
    if source.is_dir():
        body = "\n".join(f"- [`{file.relative_to(source)}`]({file.relative_to(source.parent)})" for file in _in(source))
    else:
        body = f"````{source.suffix[1:]}\n{source.read_text(encoding='utf-8')}\n````"
    return f"{UNSEARCHED}# `{source.relative_to(root).as_posix()}`\n\n{body}\n"


def _in(folder: Path) -> Iterator[Path]:
    """Its source files, and not what running them leaves behind."""
    for file in sorted(folder.rglob("*")):
        if file.suffix in (".py", ".yaml", ".md") and "outputs" not in file.relative_to(folder).parts:
            yield file


if __name__ == "__main__":
    build()
    print("To read and search it: python3 -m http.server --bind 127.0.0.1 --directory build/site")
