from tests.splitter.statement.conftest import shop, source_cluster

__all__ = ["shop", "source_cluster"]
