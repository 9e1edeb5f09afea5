from console.kit.names import Names
from splitter.sources import connections

Names("data source", connections.known, fields="source|to_source", ignores_case=True)
