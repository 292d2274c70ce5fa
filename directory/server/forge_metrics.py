"""The metrics of a server that synchronizes its project with a git remote (the forge).

A proposal is a commit on its own branch that awaits review. A diverted proposal is one that the server created from a
commit that the forge rejected.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from directory.models.proposals import ForgeStatus


@dataclass
class _ForgeMetrics(Collector):
    status: ForgeStatus

    def collect(self) -> Iterable[Metric]:
        status = self.status
        gauges = [
            ("unpushed_commits", "Commits that the forge does not have.", len(status.unpushed_commits)),
            ("unpushed_proposals", "Open proposals that are not pushed.", len(status.unpushed_proposals)),
            ("diverted_proposals", "Open proposals made from rejected commits.", len(status.diverted_proposals)),
            ("sync_failing", "Whether the last fetch or push failed.", int(status.error is not None)),
        ]
        return [GaugeMetricFamily(f"directory_git_{name}", description, value) for name, description, value in gauges]


def render_forge_metrics(status: ForgeStatus) -> bytes:
    """Return the metrics of `status` in Prometheus's text format."""
    return generate_latest(_ForgeMetrics(status))
