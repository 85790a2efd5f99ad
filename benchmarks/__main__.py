"""Time bnsim and each peer library in one run."""

import argparse
import importlib
from pathlib import Path

import pandas as pd
from scipy.stats import gmean

from benchmarks import BENCHMARK_NAMES
from bnsim.utils.plotting import create_figure, save_figure


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "input_directory", type=Path, help="contains models/ and data/; see docs/performance.md"
    )
    parser.add_argument(
        "names", nargs="*", metavar="name", help=f"any of {', '.join(BENCHMARK_NAMES)}; default: all"
    )
    parser.add_argument("--plot", type=Path, help="plot the ratios to this file")
    return parser.parse_args()


def plot_ratios(ratios, path):
    figure = create_figure(8, 0.9 + 0.38 * len(ratios))
    ax = figure.subplots()
    for name, values in ratios.items():
        ax.plot(values, [name] * len(values), ".", color="C0", alpha=0.5)
        ax.plot(gmean(values), name, "|", color="black", markersize=14)
    ax.axvline(1, color="0.5")
    ax.set(xscale="log", xlabel="Times faster than the peer: each case, and the geometric mean")
    ax.invert_yaxis()
    save_figure(figure, path)


def main():
    arguments = parse_arguments()
    ratios = {}
    for name in arguments.names or BENCHMARK_NAMES:
        module = importlib.import_module(f"benchmarks.{name}")
        table = pd.DataFrame(module.run_benchmark(arguments.input_directory))
        print(
            f"\n## {module.__doc__}\n{table.to_string(index=False, float_format='{:.3g}'.format)}", flush=True
        )
        if "ratio" in table:
            ratios[name] = table.ratio.dropna()
            print(f"Geometric mean {gmean(table.ratio):.1f}x, minimum {table.ratio.min():.1f}x", flush=True)
    if arguments.plot:
        plot_ratios(ratios, arguments.plot)


if __name__ == "__main__":
    main()
