"""MkDocs hooks, which make the site from pages that also read well as plain files."""

import posixpath
import re
from html import unescape
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parents[1]
LINK = re.compile(r'(?<=\]\()[^)#:\s]+(?=[)#])|(?<=src=")[^":]+(?=")')
LANGUAGES = {".py": "python", ".json": "json"}


def listed(heading: str) -> dict[str, list[str]]:
    """The table of api.md whose first column has this heading: each module's names, or each class's members."""
    table = re.search(rf"^\| {heading} \|.*?\n\n", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M | re.S)
    assert table
    rows = re.findall(r"^\| `([\w.]+)` \| (.*?) \|", table[0], re.M)
    return {owner: re.findall(r"`([A-Za-z]\w*)`", cell) for owner, cell in rows}


def api_page(module: str, names: list[str]) -> str:
    members = listed("Class")
    parts = [f"# {module}"]
    for path in (f"{module}.{name}" for name in names):
        own = members.get(path, [])
        parts.append(f"::: {path}\n    options: {{members: {own or 'false'}, inherited_members: {own or 'false'}}}")
        # A changed loss starts from a copy of this.
        if path.endswith("Policy") and module != "ding_like.config.example":
            parts.append(f"::: {path}.update\n    options: {{heading_level: 3, show_source: true}}")
    return "\n\n".join(parts)


def site_path(path: str) -> str:
    """Where a file of the repository stands in the site. One from outside docs/ gets a page that shows it."""
    if path in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md"):
        return {"README.md": "index.md"}.get(path, path.lower())
    suffix = posixpath.splitext(path)[1]
    if path.startswith("docs/") and suffix != ".py":
        return path.removeprefix("docs/")
    return f"source/{path}" if suffix in (".md", ".png") else f"source/{path}.md"


def shown(path: str) -> str | bytes:
    source = ROOT / path
    if source.is_dir():
        return f"# {path}\n\n" + "".join(f"- `{each.name}`\n" for each in sorted(source.glob("[!_.]*")))
    if source.suffix in LANGUAGES:
        return f"# {path}\n\n````{LANGUAGES[source.suffix]}\n{source.read_text('utf-8')}````\n"
    return source.read_bytes()


def on_files(files: Files, config: Any) -> Files:
    """Add the pages from outside docs/, all that the pages link to, and the API reference. Links follow the moves."""
    pending = ["README.md", "CONTRIBUTING.md", "CHANGELOG.md"]
    pending += [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    known = set(pending)

    def put(uri: str, content: str | bytes) -> None:
        if earlier := files.get_file_from_path(uri):
            files.remove(earlier)
        files.append(File.generated(config, uri, content=content))

    def moved(link: str, page: str) -> str:
        target = posixpath.normpath(posixpath.join(posixpath.dirname(page), link))
        if target not in known and site_path(target).startswith("source/"):
            known.add(target)
            if target.endswith(".md"):
                pending.append(target)
            else:
                put(site_path(target), shown(target))
        return posixpath.relpath(site_path(target), posixpath.dirname(site_path(page)) or ".")

    while pending:
        page = pending.pop()
        text = (ROOT / page).read_text("utf-8")
        put(site_path(page), LINK.sub(lambda link, page=page: moved(link[0], page), text))
    for module, names in listed("Module").items():
        put(f"api/{module}.md", api_page(module, names))
    return files


def on_page_content(html: str, **_: Any) -> str:
    """Turn the formulas into MathML. Browsers draw that themselves, so the site needs no script from elsewhere."""

    def converted(match: re.Match[str]) -> str:
        latex = unescape(match[2]).replace(r"\log", r"\operatorname{log}")  # which gets space around it
        return convert(latex, display="block" if match[1] == "div" else "inline")

    return re.sub(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', converted, html, flags=re.S)
