"""MaBoSS's own models, with their rates and settings, to their own time horizons"""

from benchmarks.maboss import compare_with_maboss


def run_benchmark(input_directory):
    for path in sorted(input_directory.glob("models/*.bnd")):
        yield compare_with_maboss(path.stem, path, None)
