"""What an idle portal costs."""

import os
import time
from pathlib import Path

PROCESSES = ("web", "worker", "beat", "watcher")


def run(rig, _, seconds=20):
    def used():
        stats = (
            Path(f"/proc/{rig.sandbox.pid(name)}/stat").read_text().rpartition(")")[2].split() for name in PROCESSES
        )
        return [(int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK") for stat in stats]

    before = used()
    time.sleep(seconds)  # the length of the measurement
    shares = {name: (end - start) / seconds * 100 for name, start, end in zip(PROCESSES, before, used(), strict=True)}
    return {
        f"{name}_per_cent_of_a_core": round(share, 1)
        for name, share in (shares | {"all": sum(shares.values())}).items()
    }
