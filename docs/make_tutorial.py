"""Writes tutorial.ipynb from tutorial.md: `python docs/make_tutorial.py`. `--pictures` also renews its pictures."""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

HERE = Path(__file__).resolve().parent
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}


def notebook() -> nbformat.NotebookNode:
    """Without the page's pictures, since the cells show their own, and with no link to the notebook itself."""
    page = (HERE / "tutorial.md").read_text("utf-8")
    page = re.sub(r"^!\[.*\n\n| This page is also .*", "", page, flags=re.MULTILINE)
    parts = re.split(r"^```python\n(.*?)^```\n", page, flags=re.MULTILINE | re.DOTALL)
    cells = [
        (new_code_cell if number % 2 else new_markdown_cell)(part.strip(), id=f"cell-{number}")
        for number, part in enumerate(parts)
    ]
    return new_notebook(cells=cells, metadata={"kernelspec": KERNEL})


def make_pictures() -> None:
    from imageio_ffmpeg import get_ffmpeg_exe

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        exec("\n".join(cell.source for cell in notebook().cells if cell.cell_type == "code"), {})
        shutil.copy("boat/learning_curve.png", HERE / "pictures" / "tutorial_curve.png")
        palette = "split[a][b];[a]palettegen=max_colors=8[p];[b][p]paletteuse=dither=none"
        to_gif = ["-i", "boat/videos/deploy.mp4", "-vf", palette, HERE / "pictures" / "tutorial_boat.gif"]
        subprocess.run([get_ffmpeg_exe(), "-y", "-loglevel", "error", *to_gif], check=True)


if __name__ == "__main__":
    nbformat.write(notebook(), HERE / "tutorial.ipynb")
    if "--pictures" in sys.argv:
        make_pictures()
