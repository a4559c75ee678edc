"""Limits on input. An event or record that exceeds one is rejected. docs/events.md lists them."""

MAX_RECORD_BYTES = 8 << 20
MAX_RECORD_LINES = 100_000
MAX_RECORD_REJECTS = 1_000  # further invalid lines of a record share one dead letter, which bounds amplification
MAX_EVENT_BYTES = 256 << 10
MAX_ARRAY_EVENTS = 1_000  # the elements of an array that --explode names
MAX_NESTING = 200  # fixed by pydantic-core's JSON parser
MAX_COLUMNS = 1_000
MAX_CELL_LINES = 200  # per row of a delimited file

MAX_ID_CHARS = 256
MAX_ID_DIGITS = 40  # of an id that is a JSON number
MAX_LABEL_CHARS = 256  # of a category, or of an attribute's name or value
MAX_TITLE_CHARS = 2_000
MAX_DESCRIPTION_CHARS = 2_000  # a longer description is truncated, and not rejected
MAX_ATTRIBUTES = 64
MAX_CATEGORIES = 256
MAX_CATEGORY_DEPTH = 32
MAX_VECTOR_LENGTH = 1_024
MAX_EMBEDDING_SIZE = 4_096
MAX_MAGNITUDE = 1e9  # of a weight or a vector component, so that sums of squares are finite in float32

MAX_FUTURE_MS = 24 * 3600 * 1000  # tolerates a wrong time zone
MAX_CLOCK_SKEW_MS = 3000  # between the clock of an erasure and the clock of an event that was sent before it
