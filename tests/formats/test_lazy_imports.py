import subprocess
import sys

import pytest

SCRIPT = """
import sys
import bnsim

bnsim.Network.from_rules({"A": "!B", "B": "A"}).write(sys.argv[1])
bnsim.read(sys.argv[1])
print(*sorted({"libsbml", "networkx"} & sys.modules.keys()))
"""


@pytest.mark.parametrize(
    ("suffix", "expected"), [(".txt", []), (".aeon", []), (".bnd", []), (".sbml", ["libsbml"])]
)
def test_a_round_trip_imports_only_the_libraries_of_its_format(tmp_path, suffix, expected):
    command = [sys.executable, "-c", SCRIPT, tmp_path / f"m{suffix}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.split() == expected
