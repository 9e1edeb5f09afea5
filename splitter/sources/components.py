from splitter.engine.component import offers
from splitter.sources import connections


@offers
def data_sources() -> list[str]:
    return [connections.OFFER + name for name in connections.here()]
