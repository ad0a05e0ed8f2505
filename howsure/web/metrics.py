"""What `/metrics` gives to Prometheus: counts, times and drift, and nothing about any one photo."""

import re
import threading
import time
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.engine import Photo
from howsure.web.guard import route_path
from model.bundle.schema import Metadata
from model.drift import Observation, measure_drift
from model.prediction import Prediction

PHOTO_ROUTES = re.compile(r"/(v1/predict|gradio_api/upload|page/(answer|tile|frame))")
RECENT_UPLOADS = 200


class RecentDrift(Collector):
    """The latest uploads that one model has answered, which are tested for drift at each scrape."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._metadata: Metadata | None = None
        self._by_layout: dict[str, Observation] = {}  # so a photo that is sent again and again takes one place

    def add(self, observation: Observation, metadata: Metadata) -> None:
        with self._lock:
            if metadata is not self._metadata:
                self._metadata = metadata
                self._by_layout.clear()
            self._by_layout[observation.layout] = observation
            if len(self._by_layout) > RECENT_UPLOADS:
                del self._by_layout[next(iter(self._by_layout))]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield the gauges. Where drift cannot be tested they are left out, since a 0 would say that it was."""
        with self._lock:
            recent = list(self._by_layout.values())
            drift = measure_drift(recent, self._metadata) if self._metadata else None
        yield GaugeMetricFamily("howsure_drift_photos", "Recent uploads that the drift test covers.", len(recent))
        if drift:
            yield GaugeMetricFamily("howsure_drift_detected", "1 if they have drifted.", drift.detected)
            yield GaugeMetricFamily("howsure_drift_auroc", "How unusual they are; 0.5 is no difference.", drift.auroc)


class Metrics:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        disable_created_metrics()  # they would double the number of series
        self.registry = CollectorRegistry()
        self.answers = Counter(
            "howsure_answers", "Answered uploads, by likeliest class.", ["verdict", "class"], registry=self.registry
        )
        self.refusals = Counter("howsure_refusals", "Refused uploads.", ["status"], registry=self.registry)
        self.latency = Histogram(
            "howsure_answer_seconds", "Time from a request's start to its answer.", ["route"], registry=self.registry
        )
        self.drift = RecentDrift()
        self.registry.register(self.drift)

    def record_answer(self, photo: Photo, prediction: Prediction, metadata: Metadata) -> None:
        """Count an answered upload, and add it to the test for drift."""
        if self.enabled:
            self.answers.labels(prediction.verdict.value, prediction.top[0].label).inc()
            self.drift.add(photo.observation(prediction), metadata)

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app`, to time the photos that it answers and count those that it refuses."""

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            route = route_path(scope) if scope.get("method") == "POST" else ""
            started = time.perf_counter()

            async def record_and_send(message: Message) -> None:
                if message["type"] == "http.response.start" and message["status"] == 200:
                    self.latency.labels(route).observe(time.perf_counter() - started)
                elif message["type"] == "http.response.start":
                    self.refusals.labels(message["status"]).inc()
                await send(message)

            await app(scope, receive, record_and_send if PHOTO_ROUTES.fullmatch(route) else send)

        return measured if self.enabled else app
