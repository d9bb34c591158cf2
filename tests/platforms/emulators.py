"""The cross builds, and how their programs run here."""

import os
from dataclasses import dataclass

from support.front import BUILD, execute

WINE = os.environ | {"WINEPREFIX": str(BUILD / "wine"), "WINEDEBUG": "-all", "LC_ALL": "C.UTF-8"}


def build_of(platform):
    return BUILD.with_name(f"{BUILD.name}-{platform}")


@dataclass(frozen=True)
class Machine:
    platform: str
    emulator: tuple[str, ...]
    suffix: str = ""

    def execute(self, program, *words, **keywords):
        path = build_of(self.platform) / f"{program}{self.suffix}"
        return execute(*self.emulator, path, *words, env=WINE, **keywords)

    def command(self, *words, **keywords):
        return self.execute("sard", *words, **keywords)


def arm(processor):
    return Machine(
        "linux-arm64", ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", processor)
    )


# Each of these processors is the least that has one of the instruction sets.
ARM = {"neon": arm("cortex-a53"), "neon_dot": arm("neoverse-n1"), "neon_i8mm": arm("max,sve=off")}
WINDOWS = Machine("windows-x64", ("wine",), ".exe")
MACHINES = {"arm": ARM["neon_dot"], "windows": WINDOWS}
