import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import bnsim
from bnsim.cli import main

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """A function that runs `bnsim` in an empty directory, and returns the exit status, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        stdout, stderr = capsys.readouterr()
        return (
            exit_info.value.code,
            stdout,
            stderr.replace("Compiling for this machine; later runs skip this step.\n", ""),
        )

    return run_command


@pytest.fixture
def read_model(tmp_path):
    """A function that writes and reads a model file. Each keyword is the suffix of a companion file."""

    def save_and_read(text, name="model.bnet", **companions):
        for suffix, content in companions.items():
            (tmp_path / name).with_suffix(f".{suffix}").write_text(content)
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return bnsim.read(tmp_path / name)

    return save_and_read
