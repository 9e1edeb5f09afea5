from splitter.engine.component import register
from splitter.history.archive import Archive
from splitter.history.rebuild import Rebuild
from splitter.history.sync import Sync

register(Sync)
register(Archive)
register(Rebuild)
