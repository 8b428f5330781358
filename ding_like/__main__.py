"""``python -m ding_like``."""

from ding_like.cli import main

if __name__ == "__main__":
    main(prog_name="ding-like")
