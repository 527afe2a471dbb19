"""One client's proof of performance: a page, a workbook, the excerpts and their hashes."""

from monitor.proof.bundle import validate_directory, write_proof
from monitor.proof.content import Selection, collect_proof

__all__ = ["Selection", "collect_proof", "validate_directory", "write_proof"]
