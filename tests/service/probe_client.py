"""Reads a replica's health and metrics endpoints, which remain available during a Redis outage."""

import re

import httpx

from scripts.stack import HOST, find_free_port


class ProbeClient:
    def __init__(self):
        self.port = find_free_port()

    def get(self, path):
        return self._request(path).text

    def get_status_codes(self):
        """Return the HTTP status codes of /livez, /healthz and /readyz."""
        return [self._request(path).status_code for path in ("livez", "healthz", "readyz")]

    def get_metric(self, name):
        return float(re.search(rf"^thawrec_{name}(?:_total)? (\S+)", self.get("metrics"), re.MULTILINE)[1])

    def _request(self, path):
        return httpx.get(f"http://{HOST}:{self.port}/{path}", timeout=60, trust_env=False)
