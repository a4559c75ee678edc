"""Reading of Parquet files."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import ThawrecError
from ..events.batch import EventBatch
from .arrow_reader import create_layout, iter_text_chunks
from .block_reader import split_parts
from .load_report import LineNumbers
from .read_context import ReadContext
from .table_reader import read_table


def iter_parquet_parts(context: ReadContext, chunks_per_part: int | None) -> Iterator[tuple[EventBatch, LineNumbers]]:
    """Yield the valid events of the file, and the row number of each.

    Raises:
        ThawrecError: The file is not valid Parquet, or a column is missing or ambiguous.
    """
    report = context.report
    report.file_format, report.position_unit = "Parquet", "row"
    try:
        with pq.ParquetFile(report.path) as file:
            if not file.metadata.num_rows:
                yield EventBatch(), np.empty(0, np.int64)
                return
            layout = create_layout(names := file.schema_arrow.names, context)
            used_names = [names[index] for index in sorted(layout.used_indices)]
            batches = (batch.select(used_names) for batch in file.iter_batches(columns=used_names))
            for part in split_parts(iter_text_chunks(batches, layout, first_row=1), chunks_per_part):
                yield read_table(part, layout, context)
    except (OSError, pa.ArrowException) as error:
        raise ThawrecError(f"cannot read {report.path}: {error}") from None
