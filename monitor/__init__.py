"""A broadcast monitor: live TV in, airings out."""

from typing import TYPE_CHECKING

from monitor.errors import UserError

__all__ = ["UserError", "scan"]

if TYPE_CHECKING:
    from monitor.scanning import scan
else:

    def __getattr__(name):
        """Import the engine on first use, so that `import monitor` stays fast."""
        if name != "scan":
            raise AttributeError(f"module 'monitor' has no attribute {name!r}")
        from monitor.scanning import scan

        return scan
