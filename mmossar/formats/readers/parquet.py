"""Parquet files of poses, read in batches of rows."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmossar.formats.safe.bounded import MAX_EXPANSION, max_expanded
from mmossar.formats.sources import File
from mmossar.formats.table import Row, decimal_mark, numbers
from mmossar.formats.tables.reading import Batch, TableReader
from mmossar.formats.tables.titles import as_title
from mmossar.utils.errors import InputError
from mmossar.utils.extras import optional
from mmossar.utils.registry import READERS

BATCH = 2**17  # values
SAMPLE = 2**14
INDEX = '__index_level_'  # how pandas titles an index that has no name


@READERS.register_module()
class Parquet(TableReader):
    """The same tables as CSV's, as pandas, Polars and Kaggle's sign-language sets store them."""

    pattern = r'.*\.(?:parquet|pq)'
    example = 'clip.parquet'

    def table(self, file: File, whole: bool) -> '_Columns':
        return _Columns(file)


class _Columns:
    def __init__(self, file: File) -> None:
        self.repeats: list[int] = []
        self.file, self.arrow = file, optional('pyarrow', 'parquet')
        with self._opened() as parquet:
            names = parquet.schema_arrow.empty_table().flatten().column_names
            groups = map(parquet.metadata.row_group, range(parquet.metadata.num_row_groups))
            unpacked = sum(group.total_byte_size for group in groups)
            values = parquet.metadata.num_rows * len(names)
        if max(unpacked, values) > max_expanded(file.size):
            raise InputError(
                f'it expands past the limit of {MAX_EXPANSION} times its size. '
                'If you trust it, save it as CSV.'
            )
        self.titles = [('',) if name.startswith(INDEX) else as_title(name) for name in names]

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        parquet = optional('pyarrow.parquet', 'parquet')
        with self.file.open() as stream:
            try:
                yield parquet.ParquetFile(stream, pre_buffer=False, buffer_size=2**14)
            except self.arrow.ArrowException as error:
                raise ValueError(str(error)) from None

    def _tables(self, values: int) -> Iterator[Any]:
        with self._opened() as parquet:
            rows = max(values // max(len(self.titles), 1), 8)
            for batch in parquet.iter_batches(rows, use_threads=False):
                yield self.arrow.Table.from_batches([batch]).flatten()

    def _texts(self, column: Any) -> list[str]:
        types = self.arrow.types
        if types.is_nested(column.type) or types.is_binary(column.type):
            return ['...'] * len(column)
        return [text or '' for text in column.cast(self.arrow.string()).to_pylist()]

    def sample(self) -> list[Row]:
        with contextlib.closing(self._tables(SAMPLE)) as tables:  # type: ignore[type-var]
            columns: list = next((table.columns for table in tables), [])
        return [Row(at, [*cells]) for at, cells in enumerate(zip(*map(self._texts, columns)), 1)]

    def batches(self, numeric: Sequence[int], others: Sequence[int]) -> Iterator[Batch]:
        line, types = 1, self.arrow.types
        for table in self._tables(BATCH):
            columns = table.columns
            values = np.empty((len(table), len(numeric)))
            for at, index in enumerate(numeric):
                if types.is_floating(kind := columns[index].type) or types.is_integer(kind):
                    values[:, at] = columns[index].to_numpy()
                else:
                    texts = self._texts(columns[index])
                    rows = [Row(row, [''] * index + [text]) for row, text in enumerate(texts, line)]
                    values[:, at] = numbers(rows, [index], decimal_mark(texts))[:, 0]
            yield values, [self._texts(columns[index]) for index in others]
            line += len(table)
