from splitter.engine.component import register
from splitter.links.sync.component import SyncLink

register(SyncLink)
