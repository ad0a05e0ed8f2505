"""What `/metrics` gives to Prometheus: counts, times and drift, and nothing about any one photo."""

import re
import threading
import time
from collections.abc import Iterator

from prometheus_client import Counter, Histogram, Metric, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.engine import Photo
from howsure.web.guard import route_path
from model.bundle.schema import Metadata
from model.drift import Observation, measure_drift
from model.prediction import Prediction

PHOTO_ROUTES = re.compile(r"/(v1/predict|gradio_api/upload|page/(answer|tile|frame))")
RECENT_UPLOADS = 200


class Metrics:
    def __init__(self, enabled: bool) -> None:
        disable_created_metrics()  # they would double the number of series
        self.enabled = enabled
        self.answers = Counter("howsure_answers", "Answered uploads.", ["verdict", "class"], registry=None)
        self.refusals = Counter("howsure_refusals", "Refused uploads.", ["status"], registry=None)
        self.latency = Histogram("howsure_answer_seconds", "Time to answer a request.", ["route"], registry=None)
        self._lock = threading.Lock()
        self._recent: dict[str, Observation] = {}  # by layout, so a photo that is sent again takes no second place
        self._metadata: Metadata | None = None  # of the model that answered them

    def record_answer(self, photo: Photo, prediction: Prediction, metadata: Metadata) -> None:
        """Count an answered upload, and add it to the recent ones that are tested for drift."""
        if not self.enabled:
            return
        self.answers.labels(prediction.verdict.value, prediction.top[0].label).inc()
        observation = photo.observation(prediction)
        with self._lock:
            if metadata is not self._metadata:
                self._metadata = metadata
                self._recent.clear()
            self._recent[observation.layout] = observation
            if len(self._recent) > RECENT_UPLOADS:
                del self._recent[next(iter(self._recent))]

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics for a scrape. Drift that cannot be tested is left out, since a 0 would say that it was."""
        for metric in (self.answers, self.refusals, self.latency):
            yield from metric.collect()
        with self._lock:
            recent = list(self._recent.values())
            drift = measure_drift(recent, self._metadata) if self._metadata else None
        yield GaugeMetricFamily("howsure_drift_photos", "Recent uploads that the drift test covers.", len(recent))
        if drift:
            yield GaugeMetricFamily("howsure_drift_detected", "1 if they have drifted.", drift.detected)
            yield GaugeMetricFamily("howsure_drift_auroc", "How unusual they are; 0.5 is no difference.", drift.auroc)

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app`, to time the photos that it answers and count those that it refuses."""

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            route = route_path(scope) if scope.get("method") == "POST" else ""
            started = time.perf_counter()

            async def record_and_send(message: Message) -> None:
                if message.get("status") == 200:
                    self.latency.labels(route).observe(time.perf_counter() - started)
                elif "status" in message:
                    self.refusals.labels(message["status"]).inc()
                await send(message)

            await app(scope, receive, record_and_send if PHOTO_ROUTES.fullmatch(route) else send)

        return measured if self.enabled else app
