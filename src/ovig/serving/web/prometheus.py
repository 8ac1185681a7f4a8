"""The server's figures for Prometheus."""

from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ovig.serving.web.server import Server

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, 10)
_GAUGES = {
    "rows": "Rows that the model holds.",
    "rows_in_answers": "Rows that the predictor in use was solved from.",
    "waiting": "Rows that wait for a label.",
    "saving_fails": "1 if the last checkpoint failed.",
    "erasure_on_disk": "1 if erased rows can still be read from a file.",
}
_COUNTERS = {"predicted": "Rows that were answered.", "expired": "Rows whose label never came."}
_RATES = {
    "error": "Share of wrong answers",
    "previous_label_error": "The error of repeating the previous label",
    "log_loss": "Log loss",
}


class Metrics(Collector):
    """The figures of /status, those of the process, and the histogram `requests` of latencies."""

    def __init__(self, server: Server) -> None:
        self._server, self._registry = server, CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        about = "ovig_request_seconds", "Time to answer a request.", ("route", "status")
        self.requests = Histogram(*about, buckets=_SECONDS, registry=self._registry)

    def text(self) -> bytes:
        """Return the body of /metrics."""
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        """Yield the figures of the server's present status. The registry calls this."""
        status = self._server.status()
        for name, about in _GAUGES.items():
            yield GaugeMetricFamily(f"ovig_{name}", about, status[name] or 0)
        for name, about in _COUNTERS.items():
            yield CounterMetricFamily(f"ovig_{name}", about, status[name])
        classes = GaugeMetricFamily("ovig_class_rows", "Rows of each class.", labels=["class"])
        for label, rows in zip(status["classes"], status["class_rows"], strict=True):
            classes.add_metric([str(label)], rows)
        yield classes
        if status["drift"]:
            about = "Columns that differ in the latest rows."
            yield GaugeMetricFamily("ovig_drifting_columns", about, status["drift"]["drifted"])
        for kind, measures in status["measures"].items():
            about = f"Rows that were {kind}, and have had their labels."
            yield CounterMetricFamily(f"ovig_{kind}_rows", about, measures["total"]["rows"])
            for name, about in _RATES.items():
                if (value := measures["recent"][name]) is not None:
                    yield GaugeMetricFamily(
                        f"ovig_{kind}_{name}", f"{about}, in the window.", value
                    )
