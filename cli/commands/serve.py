"""Serve lists from Redis over HTTP, with a dashboard at / and the API documentation at /docs.

  thawrec serve --redis redis://127.0.0.1:6379 --port 8000
  curl 'http://127.0.0.1:8000/users/zoe/recommendations?k=5&exclude=i1'

If THAWREC_TOKEN is set, requests need the header 'Authorization: Bearer TOKEN', and the dashboard prompts for it.
"""

lazy import logging

from ...stream.redis.settings import RedisSettings
from ...web.settings import WebSettings
from ..settings import LoggingSettings
lazy from ...stream.redis.async_reader import AsyncReader
lazy from ...web.app import create_app
lazy from ...web.server import Server
lazy from ..output.logging import configure_logging
lazy from ..signals import exit_on_sigterm


class CommandSettings(LoggingSettings, WebSettings, RedisSettings):
    pass


def run_command(settings: CommandSettings) -> None:
    token = settings.load_token()
    configure_logging(settings.log_format)
    exit_on_sigterm()  # uvicorn re-raises the signal after its graceful shutdown
    server = Server(create_app(AsyncReader(**settings.get_redis_options()), token), settings.host, settings.port)
    logging.getLogger(__name__).info("serving at %s", server.url)
    server.run()
