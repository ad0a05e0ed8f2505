"""A container's health check: `python -m howsure.health` fails unless the server beside it answers."""

from http.client import HTTPConnection

from howsure.web.settings import read_settings

if __name__ == "__main__":
    connection = HTTPConnection("127.0.0.1", read_settings().port or 7860, timeout=4)
    connection.request("GET", "/healthz")
    raise SystemExit(connection.getresponse().status != 200)
