"""Times Sard and onnxruntime-web's WebAssembly back end in turns, in one headless Chromium."""

import argparse
import gzip
import statistics
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Browser, JSHandle

from bench.web.browser import chromium, decode, encode, site
from examples.web.serve import FOLDERS, REPOSITORY
from zoo import DEFAULT_CASE, cache_folder, fetch
from zoo.agreement import check_answers

DEFAULT_MODELS = ["mobilenet-v2", "minilm", "minilm-int8"]
PEER_FOLDER = REPOSITORY / "node_modules/onnxruntime-web/dist"
TURN_MILLISECONDS = 250


@dataclass(frozen=True)
class Runtime:
    name: str
    module: str
    binary: Path
    simd: str | bool = True


RUNTIMES = [
    Runtime(
        "onnxruntime-web", "/peer/ort.wasm.min.mjs", PEER_FOLDER / "ort-wasm-simd-threaded.wasm"
    ),
    Runtime("Sard", "/sard-web/index.js", FOLDERS["sard-web"] / "sard.relaxed.wasm", "relaxed"),
    Runtime("Sard, plain SIMD", "/sard-web/index.js", FOLDERS["sard-web"] / "sard.wasm", "fixed"),
]


def load(browser: Browser, url: str, runtime: Runtime, name: str, threads: int) -> JSHandle:
    """In a page of its own, with its answers checked."""
    feeds = fetch(name).feeds()
    page = browser.new_page()
    page.goto(f"{url}/bench/empty.html")
    contender = page.evaluate_handle(
        "async (setting) => (await import('/bench/contender.js')).load(setting)",
        {
            "module": runtime.module,
            "flags": {"numThreads": threads, "simd": runtime.simd},
            "model": f"/models/{name}/model.onnx",
            "feeds": {input_name: encode(array) for input_name, array in feeds.items()},
        },
    )
    if (found := contender.evaluate("it => it.threads")) != threads:
        raise SystemExit(f"{runtime.name} has {found} threads, expected {threads}")
    answers = [decode(answer) for answer in contender.evaluate("it => it.answers()")]
    check_answers(name, {DEFAULT_CASE: feeds}, lambda _: answers)
    return contender


def take_turn(contender: JSHandle) -> list[float]:
    times: list[float] = contender.evaluate("(it, time) => it.time(time)", TURN_MILLISECONDS)
    return times


def compare(browser: Browser, url: str, name: str, threads: int, turns: int) -> None:
    contenders = [load(browser, url, runtime, name, threads) for runtime in RUNTIMES]
    times: list[list[float]] = [[] for _ in contenders]
    for contender in contenders * 2:  # The engine optimises hot functions meanwhile.
        take_turn(contender)
    for _ in range(turns):
        for contender, own in zip(contenders, times, strict=True):
            own.extend(take_turn(contender))
    medians = [statistics.median(own) for own in times]
    for runtime, contender, median in zip(RUNTIMES, contenders, medians, strict=True):
        first = contender.evaluate("it => it.firstAnswer")
        print(f"{name:18}{runtime.name:18}{median:9.2f}{medians[0] / median:10.2f}x{first:18.0f}")
    for context in browser.contexts:
        context.close()


def report_sizes() -> None:
    print(f"\n{'.wasm file':18}{'MB':>8}{'share':>8}{'gzipped':>9}")
    for runtime in RUNTIMES:
        contents = runtime.binary.read_bytes()
        share = len(contents) / RUNTIMES[0].binary.stat().st_size
        packed = len(gzip.compress(contents, 6))
        print(f"{runtime.name:18}{len(contents) / 1e6:8.2f}{share:8.1%}{packed / 1e6:9.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.web", description=__doc__)
    parser.add_argument("models", nargs="*", default=DEFAULT_MODELS, metavar="MODEL")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--turns", type=int, default=8, help=f"of {TURN_MILLISECONDS} ms each")
    arguments = parser.parse_args()
    with site({"peer": PEER_FOLDER, "models": cache_folder()}) as url, chromium() as browser:
        print(f"Chromium {browser.version}, threads: {arguments.threads}\n")
        print(f"{'model':18}{'runtime':18}{'median ms':>9}{'speed-up':>11}{'first answer, ms':>18}")
        for name in arguments.models:
            compare(browser, url, name, arguments.threads, arguments.turns)
    report_sizes()


if __name__ == "__main__":
    main()
