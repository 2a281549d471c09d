import pytest

from bqfeed.embedded.catalog import Catalog
from bqfeed.embedded.engine import DEFAULT_MEMORY, Engine
from bqfeed.errors import QueryError
from bqfeed.googlesql import Translator, explain
from bqfeed.local.store import FolderStore


class Database:
    """Runs each script in a session of its own, as the warehouse does."""

    def __init__(self, folder, file=None):
        self.folder = folder
        self.engine = Engine(file, memory=DEFAULT_MEMORY, spill=folder / "spill")
        self.catalog = Catalog(self.engine)

    def translator(self):
        return Translator(self.engine, self.catalog, dataset="main", store=FolderStore(self.folder))

    def rows(self, sql, **parameters):
        translator = self.translator()
        try:
            select = translator.run(sql, parameters)
            return self.read(select) if select else None
        finally:
            translator.close()

    def read(self, select):
        try:
            batches = list(self.engine.read(select).batches)
        except QueryError as error:
            raise explain(error) from error
        columns = ([column.to_pylist() for column in batch.columns] for batch in batches)
        return [row for batch in columns for row in zip(*batch, strict=True)]

    def value(self, sql, **parameters):
        ((value,),) = self.rows(sql, **parameters)
        return value

    def failure(self, sql, **parameters):
        with pytest.raises(QueryError) as caught:
            self.rows(sql, **parameters)
        return caught.value


@pytest.fixture
def connect(tmp_path):
    opened = []

    def connect(file=None):
        opened.append(Database(tmp_path, file))
        return opened[-1]

    yield connect
    for database in opened:
        database.engine.close()


@pytest.fixture
def db(connect):
    return connect()
