"""Score eddy detection against a reference table, and time it against py-eddy-tracker.

    python scripts/benchmarks/eddies.py adt_global_20190223.nc eddies_global_20190223.csv \
        --peer PATH/TO/EddyId

py-eddy-tracker is under the GPL, and needs its own environment: Python 3.10, NumPy below 1.23 and
matplotlib below 3.8. Times are CPU seconds; set OMP_NUM_THREADS=1.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from climop.analysis.eddies import find_eddies, matched, node_table
from climop.data import open_dataset

STRONG = 0.05  # m


def cpu_seconds(command: list[str]) -> float:
    """Run a command, and return the CPU time that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", help="one day of adt, ugos and vgos")
    parser.add_argument("reference", help="the eddies of that day, as CSV")
    parser.add_argument("--peer", help="py-eddy-tracker's EddyId program")
    args = parser.parse_args()

    began = time.process_time()
    ours = node_table(find_eddies(args.data))
    print(f"climop, reading and detection   {time.process_time() - began:6.2f} s")
    theirs = pd.read_csv(args.reference)
    found, real = matched(ours, theirs)
    print(f"eddies: {len(ours)}, against {len(theirs)} in the reference")
    print(f"reference eddies of 5 cm found  {found[theirs['amplitude_m'] >= STRONG].mean():6.1%}")
    print(f"ours of 5 cm in the reference   {real[ours['amplitude_m'] >= STRONG].mean():6.1%}")

    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "climop", "eddies", args.data]
        seconds = cpu_seconds([*command, "--out", str(Path(folder) / "eddies.csv")])
        print(f"climop eddies, whole command    {seconds:6.2f} s")
        if args.peer:
            day = pd.Timestamp(open_dataset(args.data)["time"].values[0]).strftime("%Y%m%d")
            names = ["adt", "ugos", "vgos", "longitude", "latitude"]
            for run in ("first", "second"):  # the first compiles, and caches, its Numba code
                seconds = cpu_seconds([args.peer, args.data, day, *names, folder])
                print(f"EddyId, {run:<6} run              {seconds:6.2f} s")


if __name__ == "__main__":
    main()
