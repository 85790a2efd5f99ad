"""Loading networks from model files and from the shipped models."""

import os
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

lazy import networkx as nx

from bnsim.network.network import Network
from bnsim.utils.errors import ModelError, require_valid_names
from bnsim.utils.files import PathLike, get_suffix, read_text

# Each parser loads on first use, because libSBML and networkx are slow to import.
lazy from bnsim.formats.aeon import parse_aeon
lazy from bnsim.formats.boolnet import parse_boolnet
lazy from bnsim.formats.edge_columns import has_signed_header
lazy from bnsim.formats.edges import parse_edge_graph, parse_edge_model
lazy from bnsim.formats.maboss_files import find_maboss_files, read_maboss_files
lazy from bnsim.formats.sbml import parse_sbml

type ConfigPaths = PathLike | Iterable[PathLike] | None

MAX_FILE_SIZE = 32 << 20
MAX_EDGE_LIST_SIZE = 1 << 30

_FORMAT_BY_SUFFIX = frozendict(
    {
        **dict.fromkeys([".bnet", ".bn", ".txt", ".booleannet"], "boolnet"),
        **dict.fromkeys([".sbml", ".xml"], "sbml"),
        **dict.fromkeys([".bnd", ".cfg"], "maboss"),
        **dict.fromkeys([".sif", ".csv", ".tsv"], "edges"),
        ".aeon": "aeon",
        ".pathways": "pathways",
    }
)


def read(path: PathLike, config: ConfigPaths = None) -> Network:
    """Read a model file.

    Parameters
    ----------
    path : str or path-like
        The model file, which may be gzipped. Its extension selects the format: BoolNet or BooleanNet
        (.bnet, .bn, .txt, .booleannet), SBML-qual (.sbml, .xml), AEON (.aeon), MaBoSS (.bnd, .cfg), signed
        edges (.sif, .csv, .tsv, .txt) or pathway statements (.pathways). A MaBoSS .cfg file is read with
        the .bnd file in its directory.
    config : str, path-like or iterable of those, optional
        For a MaBoSS model, one .cfg file or several, of which a later one overrides an earlier one. They
        replace the default, which is the .cfg file with the name of the .bnd file. If `path` is a .cfg
        file, they apply after it. An empty list selects MaBoSS's defaults.

    Returns
    -------
    Network
        The model.

    Raises
    ------
    ModelError
        If the extension is unknown, a file is invalid, or it is ambiguous which .cfg files apply.
    OSError
        If a file cannot be opened.

    See Also
    --------
    load : Load a shipped model.
    read_graph : Read only the signed graph.
    """
    file_format = _detect_format(path)
    if file_format == "maboss":
        return Network(**read_maboss_files(Path(path), _list_config_paths(config), MAX_FILE_SIZE))
    if config:
        raise ModelError(f"{path}: only a MaBoSS model has a config")
    text = read_text(path, MAX_EDGE_LIST_SIZE if file_format == "edges" else MAX_FILE_SIZE)
    source = str(path)
    match file_format:
        case "pathways":
            return Network.from_pathways(text, source)
        case "edges":
            graph, gate_rules = parse_edge_model(text, source)
            return Network.from_rules(gate_rules) if gate_rules else Network.from_graph(graph, source)
        case "aeon":
            return Network(**parse_aeon(text, source))
        case "sbml":
            return Network(**parse_sbml(text, source))
        case _:
            return Network(**parse_boolnet(text, source))


def read_graph(path: PathLike) -> nx.DiGraph:
    """Read the signed graph of an edge list or of any other model file.

    No rules are built for an edge list, so its targets may have any number of regulators.

    Parameters
    ----------
    path : str or path-like
        A file in any format that `read` accepts.

    Returns
    -------
    networkx.DiGraph
        Each edge has a `sign`: +1, -1, or 0 if the effect is unknown or non-monotonic. If an edge list
        cites publications, `references` is the number that support the edge's sign.

    Raises
    ------
    ModelError
        If the extension is unknown or the file is invalid.
    OSError
        If the file cannot be opened.
    """
    if is_edge_list(path):
        return parse_edge_graph(read_text(path, MAX_EDGE_LIST_SIZE), str(path))
    return read(path).graph()


def load(name: str) -> Network:
    """Load a model that ships with bnsim.

    Parameters
    ----------
    name : str
        "nfkb", "p53", "p53_pathways" or "two_genes".

    Returns
    -------
    Network
        The model.

    Raises
    ------
    ModelError
        If no shipped model has this name.

    Examples
    --------
    >>> import bnsim
    >>> len(bnsim.load("two_genes").nodes)
    2
    """
    return read(_locate_shipped_model(name))


def open_model(name: PathLike, config: ConfigPaths = None) -> Network:
    """Read the model file at the path `name`, or else the shipped model of that name."""
    return read(_locate_model(name), config)


def list_input_paths(name: PathLike, config: ConfigPaths = None) -> list[Path]:
    """List the files that `open_model` reads for the same arguments."""
    path = Path(_locate_model(name))
    if _FORMAT_BY_SUFFIX.get(get_suffix(path)) == "maboss":
        return find_maboss_files(path, _list_config_paths(config))
    return [path]


def is_edge_list(path: PathLike) -> bool:
    """Return whether `path` is an edge list, from its extension or, for a .txt file, its header."""
    if get_suffix(path) == ".txt":  # Also the extension of BoolNet and BooleanNet files.
        return has_signed_header(read_text(path, MAX_EDGE_LIST_SIZE))
    return _FORMAT_BY_SUFFIX.get(get_suffix(path)) == "edges"


def _detect_format(path: PathLike) -> str:
    if (suffix := get_suffix(path)) not in _FORMAT_BY_SUFFIX:
        hint = "; for the shipped model use bnsim.load" if str(path) in _find_shipped_models() else ""
        raise ModelError(f"{path}: the name of a model file must end in {', '.join(_FORMAT_BY_SUFFIX)}{hint}")
    return "edges" if is_edge_list(path) else _FORMAT_BY_SUFFIX[suffix]


def _list_config_paths(config: ConfigPaths) -> list[PathLike] | None:
    if config is None:
        return None
    return [config] if isinstance(config, str | os.PathLike) else list(config)


def _locate_model(name: PathLike) -> PathLike:
    path = Path(name)
    return name if path.is_file() or path.suffix or path.name != name else _locate_shipped_model(str(name))


def _locate_shipped_model(name: str) -> Path:
    if get_suffix(name) in _FORMAT_BY_SUFFIX:
        raise ModelError(f"{name} is not a shipped model; open a file with bnsim.read")
    paths_by_name = _find_shipped_models()
    require_valid_names([name], paths_by_name, "model")
    return paths_by_name[name]


def _find_shipped_models() -> dict[str, Path]:
    paths = (Path(str(resource)) for resource in resources.files("bnsim.models").iterdir())
    return {path.stem: path for path in sorted(paths) if path.suffix in _FORMAT_BY_SUFFIX}
