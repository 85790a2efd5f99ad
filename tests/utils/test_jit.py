import os
import shutil
import subprocess
import sys
from pathlib import Path

import bnsim


def run_python(code, directory, **variables):
    environment = os.environ | {"PYTHONPATH": str(directory), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.run(
        [sys.executable, "-c", code], cwd=directory, env=environment, capture_output=True, text=True
    )


def test_a_change_in_another_file_invalidates_a_cached_kernel(tmp_path):
    package = tmp_path / "bnsim"
    shutil.copytree(Path(bnsim.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(
        "from bnsim.constant import VALUE\nfrom bnsim.utils.jit import compile_kernel\n"
        "@compile_kernel\ndef get_value():\n    return VALUE\n"
    )
    code = "from bnsim.caller import get_value; print(get_value(), len(get_value.stats.cache_hits))"
    outputs = []
    for value in (1, 1, 2):
        (package / "constant.py").write_text(f"VALUE = {value}\n")
        outputs.append(run_python(code, tmp_path).stdout)
    assert outputs == ["1 0\n", "1 1\n", "2 0\n"]


def test_disabling_the_compiler_is_a_clear_error():
    code = "import bnsim; bnsim.steady_state(bnsim.load('p53'))"
    result = run_python(code, Path(bnsim.__file__).parents[1], NUMBA_DISABLE_JIT="1")
    assert "unset NUMBA_DISABLE_JIT" in result.stderr
