"""Benchmarks of bnsim against peer libraries. Run `python -m benchmarks --help`.

Each benchmark is a module whose docstring is its title, and whose `run_benchmark(input_directory)` returns
the rows of a table. A `ratio` column is the peer's time divided by bnsim's.
"""

BENCHMARK_NAMES = (
    "arpack",
    "scale",
    "storm",
    "boolnet",
    "gth",
    "maboss",
    "maboss_files",
    "vectorised",
    "threads",
    "moments",
    "mixture",
    "cp2",
    "screen",
    "cohorts",
    "regulon_speed",
    "real_data",
    "sparse",
    "semiparametric",
    "width",
)
