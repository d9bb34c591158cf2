"""`python -m zoo` lists the models; `python -m zoo NAME...` makes those not yet cached."""

import argparse
import sys

from zoo.cache import cache_folder, make
from zoo.catalogue import MODELS


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m zoo", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in MODELS]:
        parser.error(f"no model named {', '.join(unknown)}; run without arguments for the list")
    if not names:
        for name in MODELS:
            folder = cache_folder() / name
            print(f"{name:40}{folder if folder.exists() else '(not made yet)'}")
    for name in names:
        if not (cache_folder() / name).exists():
            print(f"making {name}", file=sys.stderr, flush=True)
            make(name)


if __name__ == "__main__":
    main()
