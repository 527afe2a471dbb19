"""The same workers and scans on a Ray cluster. A single machine never imports this."""

from monitor.extras import require_extra

require_extra("fleet", "ray", purpose="Running on a cluster")

from monitor.fleet.placement import open_cluster_placement  # noqa: E402
from monitor.fleet.pool import open_scan_pool  # noqa: E402

__all__ = ["open_cluster_placement", "open_scan_pool"]
