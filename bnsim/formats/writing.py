"""Writing a network in the format that the file extension selects."""

import contextlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from bnsim.formats.export import Export
from bnsim.utils.errors import ModelError, SourceLocation
from bnsim.utils.files import PathLike, replace_atomically, require_companion
lazy from bnsim.formats.aeon import format_aeon
lazy from bnsim.formats.boolnet import format_boolnet
lazy from bnsim.formats.maboss import format_maboss
lazy from bnsim.formats.sbml_writer import format_sbml

if TYPE_CHECKING:
    from bnsim.network.network import Network

_WRITABLE_SUFFIXES = (".bnet", ".bn", ".txt", ".sbml", ".xml", ".aeon", ".bnd")


def list_output_paths(path: Path) -> list[Path]:
    """List the files that `write_network` creates: `path`, and for a .bnd file its .cfg file."""
    return [path, path.with_suffix(".cfg")] if path.suffix.lower() == ".bnd" else [path]


def write_network(network: Network, path: PathLike, lossy: bool = False) -> None:
    """Implement `Network.write`. No file is created until all content is formatted and accepted."""
    path, export = Path(path), Export(network)
    if (suffix := path.suffix.lower()) not in _WRITABLE_SUFFIXES:
        raise ModelError(f"{path}: the name must end in {', '.join(_WRITABLE_SUFFIXES)}")
    output_paths = list_output_paths(path)
    for companion_path in output_paths[1:]:
        require_companion(companion_path, path)
    with SourceLocation(str(path)).add_error_location():
        texts = _format_files(export, suffix)
    messages = export.notes
    if features := export.describe_unsupported_features():
        message = f"cannot represent {'; nor '.join(features)}"
        if not lossy:
            raise ModelError(f"{path} {message}; to write it anyway, pass lossy=True (--lossy in the shell)")
        messages = [message, *messages]
    with contextlib.ExitStack() as stack:
        for output_path, text in zip(output_paths, texts, strict=True):
            stack.enter_context(replace_atomically(output_path)).write_text(text, encoding="utf-8")
    for message in dict.fromkeys(messages):
        warnings.warn(f"{path} {message}", stacklevel=3)


def _format_files(export: Export, suffix: str) -> tuple[str, ...]:
    """Return the text of each file, in the order of `list_output_paths`."""
    match suffix:
        case ".bnd":
            return format_maboss(export)
        case ".aeon":
            return (format_aeon(export),)
        case ".sbml" | ".xml":
            return (format_sbml(export),)
        case _:
            return (format_boolnet(export, is_bnet=suffix == ".bnet"),)
