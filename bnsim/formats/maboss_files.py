"""Selection of the .bnd and .cfg files that make up one MaBoSS model."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from bnsim.formats.maboss import parse_maboss
from bnsim.formats.maboss_config import parse_configs
from bnsim.formats.network_fields import NetworkFields
from bnsim.rules.model_defaults import ModelDefaults
from bnsim.utils.errors import ModelError, SourceLocation, format_names
from bnsim.utils.files import PathLike, get_suffix, read_text

_CONFIG_HINT = "list the .cfg files in order in config= (repeat --config in the shell)"


def find_maboss_files(path: Path, configs: Sequence[PathLike] | None) -> list[Path]:
    """Return the .bnd file, then the .cfg files in the order in which they apply.

    `path` is a .bnd file or the first .cfg file. `configs` are the .cfg files that the caller selected, or
    None for the one named after the .bnd file. Raises `ModelError` if the file names are ambiguous.
    """
    path.stat()  # Report a missing file before any ambiguity.
    if get_suffix(path) == ".cfg":
        if model_path := _match_model(path, _list_siblings(path, ".bnd")):
            return [model_path, path, *map(Path, configs or ())]
        raise SourceLocation(str(path)).build_error(
            "cannot tell which .bnd file it is for; open that file, and pass this one as config= (--config)"
        )
    if configs is not None:
        return [path, *map(Path, configs)]
    default_paths, other_paths = _list_configs(path)
    if len(default_paths) > 1 or other_paths:
        file_names = format_names(config_path.name for config_path in default_paths or other_paths)
        raise SourceLocation(str(path)).build_error(
            f"cannot tell which .cfg files apply ({file_names}); {_CONFIG_HINT}"
        )
    return [path, *default_paths]


def read_maboss_files(path: Path, configs: Sequence[PathLike] | None, max_size: int) -> NetworkFields:
    """Read the files that `find_maboss_files` selects, each of at most `max_size` bytes.

    Raises `ModelError` if a file is invalid, or if `path` is a .cfg file that may be one layer of several.
    """

    def load_file(file_path: Path) -> tuple[str, str]:
        return read_text(file_path, max_size), str(file_path)

    model_path, *config_paths = find_maboss_files(path, configs)
    config_files = [load_file(config_path) for config_path in config_paths]
    fields = parse_maboss(*load_file(model_path), config_files)
    if configs is None and not config_paths:
        warnings.warn(f"there is no {_get_stem(path)}.cfg, so MaBoSS's defaults apply", stacklevel=3)
    elif configs is None and path != model_path:
        default_paths, other_paths = _list_configs(model_path)
        # A file that sets initial states is complete, unless it overrides the model's default file.
        base_paths = default_paths or ([] if fields["defaults"].initial else other_paths)
        for base_path in base_paths if path not in default_paths else ():
            try:
                _, layered = parse_configs([load_file(base_path), *config_files], fields["rules"])
            except ModelError, OSError:
                continue  # The two files are not layers of one configuration.
            _check_layering(path, base_path, fields["defaults"], layered)
    return fields


def _check_layering(path: Path, base_path: Path, standalone: ModelDefaults, layered: ModelDefaults) -> None:
    """Compare the defaults of `path` alone with those of `path` applied after `base_path`."""
    omitted_names = [
        f"{node}.istate"
        for distribution in layered.initial
        if not distribution.is_uniform and distribution not in standalone.initial
        for node in distribution.nodes
    ]
    if layered.update != standalone.update:
        omitted_names.append("discrete_time")
    if omitted_names:
        raise SourceLocation(str(path)).build_error(
            f"cannot tell whether it replaces or extends {base_path.name}, which also sets "
            f"{format_names(omitted_names)}; open the .bnd file, and {_CONFIG_HINT}"
        )
    if (layered.until, layered.time_step) != (standalone.until, standalone.time_step):
        warnings.warn(
            f"{path} is read without {base_path.name}, so max_time is {standalone.until:g} and time_tick is "
            f"{standalone.time_step:g}; to apply both, {_CONFIG_HINT}",
            stacklevel=4,
        )


def _get_stem(path: Path) -> str:
    """Strip .bnd or .cfg, and a trailing .gz, from a file name."""
    return path.name[: path.name.lower().rindex(get_suffix(path))]


def _list_siblings(path: Path, suffix: str) -> list[Path]:
    """List the files with `suffix` in the directory of `path`, except hidden ones."""
    return sorted(
        sibling
        for sibling in path.parent.iterdir()
        if get_suffix(sibling) == suffix and (sibling == path or not sibling.name.startswith("."))
    )


def _match_model(config_path: Path, model_paths: Sequence[Path]) -> Path | None:
    """Find the .bnd file whose stem is the longest prefix of the .cfg file's name, or else the only one."""
    config_stem = _get_stem(config_path)
    matches = [model_path for model_path in model_paths if config_stem.startswith(_get_stem(model_path))]
    fallback = model_paths[0] if len(model_paths) == 1 else None
    return max(matches, key=lambda model_path: len(_get_stem(model_path)), default=fallback)


def _list_configs(model_path: Path) -> tuple[list[Path], list[Path]]:
    """List the .cfg files named after a model or, if there are none, those that match no other model."""
    stem = _get_stem(model_path)
    config_paths = _list_siblings(model_path, ".cfg")
    default_stems = (stem, f"{stem}.bnd", model_path.name)
    if default_paths := [path for path in config_paths if _get_stem(path) in default_stems]:
        return default_paths, []
    model_paths = _list_siblings(model_path, ".bnd")
    return [], [path for path in config_paths if _match_model(path, model_paths) in (model_path, None)]
