import os
import statistics
from pathlib import Path

PROCESSES = ("web", "worker", "beat", "watcher")


def compared(ours, baseline, digits=1):
    """In milliseconds, and as multiples of the baseline's median."""
    unit, median, p95 = statistics.median(baseline), statistics.median(ours), _p95(ours)
    return {
        "runs": len(ours),
        "median_ms": round(median * 1000, 1),
        "p95_ms": round(p95 * 1000, 1),
        "baseline_median_ms": round(unit * 1000, 1),
        "baseline_p95_ms": round(_p95(baseline) * 1000, 1),
        "median_ratio": round(median / unit, digits),
        "p95_ratio": round(p95 / unit, digits),
    }


def megabytes(pid, field="VmRSS"):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) // 1024


def cpu_seconds(pid):
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def children(pid):
    return [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if _parent(stat) == pid]


def _parent(stat):
    try:
        return int(stat.read_text().rpartition(")")[2].split()[1])
    except OSError:  # it has ended
        return None


def _p95(samples):
    return statistics.quantiles(samples, n=20, method="inclusive")[-1] if len(samples) > 1 else samples[0]
