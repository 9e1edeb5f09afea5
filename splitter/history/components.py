from splitter.engine.component import offers, register
from splitter.history.index import choice
from splitter.history.runs.archive import Archive
from splitter.history.runs.linked_archive import ArchiveLinked
from splitter.history.runs.rebuild import Rebuild
from splitter.history.runs.sync import Sync

register(Sync)
register(Archive)
register(ArchiveLinked)
register(Rebuild)


@offers
def search_server() -> list[str]:
    return [choice.OFFER] if choice.url() else []
