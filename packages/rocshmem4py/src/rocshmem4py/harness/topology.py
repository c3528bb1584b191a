"""Which links between GPUs are alike, and so should be equally fast."""

from pathlib import Path

_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
_XGMI = 11


def _properties(folder: Path) -> dict[str, int]:
    try:
        lines = (folder / "properties").read_text().splitlines()
    except OSError:  # a GPU that this container was not given
        return {}
    pairs = (line.partition(" ") for line in lines)
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}


def _pci_address(node: dict[str, int]) -> str:
    place = node["location_id"]
    return f"{node.get('domain', 0):04x}:{place >> 8:02x}:{place >> 3 & 0x1F:02x}.{place & 7}"


def xgmi_kinds(nodes: Path = _NODES) -> dict[tuple[str, str], str]:
    """By the PCI addresses of its ends, each xGMI link whose width the driver states."""
    found = {int(folder.name): _properties(folder) for folder in nodes.glob("[0-9]*")}
    gpus = {number: _pci_address(node) for number, node in found.items() if node.get("simd_count")}
    kinds = {}
    for number, address in gpus.items():
        for link in map(_properties, nodes.glob(f"{number}/*_links/*")):
            if link.get("type") == _XGMI and link.get("max_bandwidth") and link["node_to"] in gpus:
                # The weight grows with the hops.
                kind = f"xGMI of {link['max_bandwidth']} MB/s and weight {link['weight']}"
                kinds[address, gpus[link["node_to"]]] = kind
    return kinds
