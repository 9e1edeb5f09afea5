from splitter.engine.component import register
from splitter.history.runs.archive import Archive
from splitter.history.runs.rebuild import Rebuild
from splitter.history.runs.sync import Sync

register(Sync)
register(Archive)
register(Rebuild)
