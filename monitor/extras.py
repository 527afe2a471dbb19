"""Optional dependencies."""

from importlib.util import find_spec

from monitor.errors import UserError


def require_extra(extra: str, *modules: str, purpose: str) -> None:
    """Say how to install `extra` unless all its `modules` are there. Imports none of them."""
    if not all(find_spec(module) for module in modules):
        raise UserError(
            f"{purpose} needs the '{extra}' extra: pip install 'broadcast-monitor[{extra}]'"
        )
