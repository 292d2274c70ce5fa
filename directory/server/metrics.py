"""The metrics at `/metrics`.

A release is a stored version of a profile. "Label" means a name for a set of releases, such as `production`, except in
the arguments of `prometheus_client`. A digest is the hash of a resolved profile.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from directory.authorization import RequestContext, RequestContextManager
from directory.backends.resource_kinds import AGENTS
from directory.server.responses import ServedVersion
from directory.services import privacy
from directory.services.public_events import get_public_event_log
from directory.store.store import Store

METRICS_MEDIA_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_BUCKET_BOUNDS_SECONDS = (0.0005, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5)
_BUCKET_LABELS = (*map(str, _BUCKET_BOUNDS_SECONDS), "+Inf")

MAX_READ_SERIES = 1000
"""The maximum number of series for reads of releases. The same maximum applies separately to all other reads."""
_MAX_DIGESTS_PER_ID = 4
_OVERFLOW_SERIES_LABELS = ["(other)", "", ""]


class StoreCounts(NamedTuple):
    profile_counts_by_state: dict[str, int]
    event_count: int
    hidden_ids: Container[str] = ()
    """The profile ids in the working tree that the caller may not see."""


@dataclass(slots=True)
class _DurationSeries:
    bucket_counts: list[int] = field(default_factory=lambda: [0] * len(_BUCKET_LABELS))
    total_seconds: float = 0.0


class RequestMetrics(Collector):
    """Request counts and durations.

    An instance is used only on the event loop, so it does not need the locking of `prometheus_client.Histogram`.
    """

    def __init__(self) -> None:
        self._series_by_operation_and_status: dict[tuple[str, int], _DurationSeries] = defaultdict(_DurationSeries)

    def record_request(self, operation: str, status: int, duration_seconds: float) -> None:
        series = self._series_by_operation_and_status[operation, status]
        series.bucket_counts[bisect_left(_BUCKET_BOUNDS_SECONDS, duration_seconds)] += 1
        series.total_seconds += duration_seconds

    def collect(self) -> Iterable[Metric]:
        label_names = ["operation", "status"]
        requests = CounterMetricFamily("directory_requests", "Requests served.", labels=label_names)
        durations = HistogramMetricFamily(
            "directory_request_duration_seconds", "Time until the response was ready.", labels=label_names
        )
        for (operation, status), series in sorted(self._series_by_operation_and_status.items()):
            labels = [operation, str(status)]
            buckets = list(zip(_BUCKET_LABELS, accumulate(series.bucket_counts), strict=True))
            requests.add_metric(labels, sum(series.bucket_counts))
            durations.add_metric(labels, buckets, series.total_seconds)
        return [requests, durations]


class ReadMetrics:
    """Counts reads by profile id, release label and digest. Use it only on the event loop.

    Reads beyond `MAX_READ_SERIES` or `_MAX_DIGESTS_PER_ID` are counted in one overflow series, `(other)`.
    """

    def __init__(self) -> None:
        self._counts_by_id_and_label: dict[tuple[str, str], dict[str, int]] = {}
        """The read counts by id and label, and then by digest, from the least to the most recently read digest."""
        self._series_counts = {True: 0, False: 0}
        """The number of series with (True) and without (False) a release label.

        The two groups are counted separately, so that reads of the working tree cannot displace reads of releases.
        """
        self._overflow_count = 0

    def record_read(self, version: ServedVersion) -> None:
        """Count one read of `version`."""
        counts_by_digest = self._counts_by_id_and_label.get((version.id, version.label))
        if counts_by_digest and version.digest in counts_by_digest:
            counts_by_digest[version.digest] = counts_by_digest.pop(version.digest) + 1
            return
        has_label = bool(version.label)
        is_full = self._series_counts[has_label] >= MAX_READ_SERIES
        if counts_by_digest and (is_full or len(counts_by_digest) >= _MAX_DIGESTS_PER_ID):
            self._overflow_count += counts_by_digest.pop(next(iter(counts_by_digest)))
        elif is_full:
            self._overflow_count += 1
            return
        else:
            self._series_counts[has_label] += 1
        self._counts_by_id_and_label.setdefault((version.id, version.label), {})[version.digest] = 1

    def build_family(self, hidden_ids: Container[str]) -> Metric:
        """Return the `directory_reads` metric. Reads of `hidden_ids` without a label are counted under `(other)`."""
        reads = CounterMetricFamily("directory_reads", "Profiles and prompts read.", labels=["id", "label", "digest"])
        overflow_count = self._overflow_count
        for (id, label), counts_by_digest in sorted(self._counts_by_id_and_label.items()):
            if not label and id in hidden_ids:
                overflow_count += sum(counts_by_digest.values())
                continue
            for digest, count in counts_by_digest.items():
                reads.add_metric([id, label, digest], count)
        if overflow_count:
            reads.add_metric(_OVERFLOW_SERIES_LABELS, overflow_count)
        return reads


@dataclass
class _HiddenIds:
    """Contains every id except `visible_ids`, including the id of a private profile that has been deleted."""

    visible_ids: Container[str]

    def __contains__(self, id: object) -> bool:
        return id not in self.visible_ids


@dataclass
class _StoreMetrics(Collector):
    read_metrics: ReadMetrics
    counts: StoreCounts
    subscriber_count: int

    def collect(self) -> Iterable[Metric]:
        profiles = GaugeMetricFamily("directory_profiles", "Profiles, by state.", labels=["state"])
        for state, count in self.counts.profile_counts_by_state.items():
            profiles.add_metric([state], count)
        events = CounterMetricFamily("directory_events", "Change events published.", self.counts.event_count)
        subscribers = GaugeMetricFamily("directory_subscribers", "Open event streams.", self.subscriber_count)
        return [profiles, events, subscribers, self.read_metrics.build_family(self.counts.hidden_ids)]


def render_metrics(
    request_metrics: RequestMetrics, read_metrics: ReadMetrics, counts: StoreCounts, subscriber_count: int
) -> bytes:
    """Return all metrics in Prometheus's text format."""
    return generate_latest(request_metrics) + generate_latest(_StoreMetrics(read_metrics, counts, subscriber_count))


def count_profiles_and_events(store: Store, context: RequestContext) -> StoreCounts:
    """Count the profiles and events that `context` may see. This may block, so call it on a worker thread."""
    with store.read_cached() as snapshot, RequestContextManager(context):
        can_read_user_layer = not privacy.is_restricted() and not context.principal.is_named
        if not store.is_tracking:  # `store` has not loaded every file yet, so the counts would be too low.
            return StoreCounts({}, 0, () if can_read_user_layer else _HiddenIds(()))
        visible_ids = snapshot.get_ids(AGENTS) - privacy.get_hidden_ids(snapshot, AGENTS)
        valid_count = len(visible_ids & snapshot.get_valid_ids())
        broken_count = len(visible_ids & snapshot.get_broken_ids())
        event_count = get_public_event_log(store).count if privacy.is_restricted() else store.event_log.count
    counts_by_state = {
        "ok": valid_count - broken_count,
        "broken": broken_count,
        "invalid": len(visible_ids) - valid_count,
    }
    return StoreCounts(counts_by_state, event_count, () if can_read_user_layer else _HiddenIds(visible_ids))
