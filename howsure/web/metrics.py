"""What `/metrics` gives to Prometheus: counts and times, and nothing about any one photo."""

import re
import time

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from howsure.web.guard import route_path
from model.prediction import Prediction

PHOTO_ROUTES = re.compile(r"/(v1/predict|gradio_api/upload|page/(answer|tile|frame))")


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # they would double the number of series
        self.registry = CollectorRegistry()
        self.answers = Counter(
            "howsure_answers", "Answered uploads, by likeliest class.", ["verdict", "class"], registry=self.registry
        )
        self.refusals = Counter("howsure_refusals", "Refused uploads.", ["status"], registry=self.registry)
        self.latency = Histogram(
            "howsure_answer_seconds", "Time from a request's start to its answer.", ["route"], registry=self.registry
        )

    def count_answer(self, prediction: Prediction) -> None:
        self.answers.labels(prediction.verdict.value, prediction.top[0].label).inc()

    def middleware(self, app: ASGIApp) -> ASGIApp:
        """Wrap `app`, to time the photos that it answers and count those that it refuses."""

        async def measured(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def record_and_send(message: Message) -> None:
                if message["type"] == "http.response.start" and message["status"] == 200:
                    self.latency.labels(route).observe(time.perf_counter() - started)
                elif message["type"] == "http.response.start":
                    self.refusals.labels(message["status"]).inc()
                await send(message)

            route = route_path(scope) if scope.get("method") == "POST" else ""
            await app(scope, receive, record_and_send if PHOTO_ROUTES.fullmatch(route) else send)

        return measured
