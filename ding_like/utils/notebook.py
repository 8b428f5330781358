"""HTML for the ``_repr_html_`` methods, by which a notebook shows results. All text is escaped here."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

_MOST_VIDEO_BYTES = 10_000_000  # of one result. They are stored in the notebook's file


def block(*parts: str) -> str:
    """Join the results of the functions below."""
    # Without these classes, Jupyter would typeset text between two dollar signs as maths.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f'<{tag} style="text-align: left">{escape(cell)}</{tag}>' for cell in cells) + "</tr>"

    head = f"<thead>{line('th', header)}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line('td', row) for row in rows)}</tbody></table>"


def picture(path: Path, description: str) -> str:
    """A PNG file, embedded. Nothing, if there is no such file."""
    if not path.is_file():
        return ""
    return f'<img alt="{escape(description)}" style="max-width: 100%" src="{_data_url(path, "image/png")}">'


def videos(paths: Iterable[Path]) -> str:
    """MP4 files, embedded as long as they fit the limit, and named from there on."""
    parts = []
    size = 0
    for path in paths:
        size += path.stat().st_size
        if size > _MOST_VIDEO_BYTES:
            parts.append(paragraph(f"A notebook holds up to {_MOST_VIDEO_BYTES // 10**6} MB of video. Open {path}."))
        else:
            source = _data_url(path, "video/mp4")
            parts.append(f'<video controls loop muted style="max-width: 100%" src="{source}"></video>')
            parts.append(paragraph(path.name))
    return "".join(parts)


def _data_url(path: Path, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(path.read_bytes()).decode()}"
