"""Apache Kafka and Redis as local processes on loopback, for `make up`, the tests and the benchmarks.

Only the standard library is used, so that `make up` needs no virtual environment.
"""

from .kafka import Kafka
from .process import HOST, StackError, find_free_port
from .programs import ProgramUnavailableError
from .redis import Redis, RedisCluster

__all__ = ["HOST", "Kafka", "ProgramUnavailableError", "Redis", "RedisCluster", "StackError", "find_free_port"]
