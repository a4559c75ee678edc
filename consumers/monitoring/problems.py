"""Labels of `problems` in the status, which are also the `part` of `thawrec_problem` and appear in alert rules."""

MEMORY = "memory"
REDIS_MEMORY = "redis memory"
LIST_BACKLOG = "backlog"
EVICTED_TITLES = "titles"
FOREIGN_KEYS = "foreign keys"
OPEN_TRANSACTION = "transaction"
MISSING_SHARDS = "shards"

UNHEALTHY_LABELS = (REDIS_MEMORY, LIST_BACKLOG, EVICTED_TITLES, OPEN_TRANSACTION)
"""The problems that fail /healthz and /readyz, because readers get missing or outdated data."""

EVICTION_REPORT_SECONDS = 30
"""An eviction stays a problem for this long. The keys are rewritten sooner, but a probe would miss that."""
