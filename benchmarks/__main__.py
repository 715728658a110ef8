import argparse
from importlib import import_module

BENCHMARKS = {
    "race": "race.main",
    "failover": "failover.main",
    "streams": "streams.main",
    "scale-out": "streams.scale_out",
    "soak": "streams.soak",
    "workflows": "workflows.main",
    "explain": "explain.main",
}

parser = argparse.ArgumentParser("python -m benchmarks")
parser.add_argument("name", nargs="?", choices=BENCHMARKS, default="race")
module, _, function = BENCHMARKS[parser.parse_args().name].partition(".")
getattr(import_module(f"benchmarks.{module}"), function)()
