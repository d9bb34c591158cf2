"""Serves the example page on this machine, with the headers that allow threads."""

import argparse
import contextlib
from collections.abc import Mapping
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]

# By the first part of a URL's path.
FOLDERS = {
    "": REPOSITORY / "examples/web",
    "digits": REPOSITORY / "examples/digits",
    "sard-web": REPOSITORY / "bindings/web/dist",
}

ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}


def create_server(
    port: int, folders: Mapping[str, Path] = FOLDERS, headers: Mapping[str, str] = ISOLATION
) -> ThreadingHTTPServer:
    class Handler(SimpleHTTPRequestHandler):
        def translate_path(self, path: str) -> str:
            first, _, rest = path.lstrip("/").partition("/")
            self.directory = str(folders.get(first, folders[""]))
            return super().translate_path(f"/{rest}" if first in folders else path)

        def end_headers(self) -> None:
            for name, value in headers.items():
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, format: str, *arguments: Any) -> None:
            pass

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    with create_server(parser.parse_args().port) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"Open http://localhost:{server.server_port}/", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
