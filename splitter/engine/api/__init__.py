from splitter.engine.api.operations import router

__all__ = ["router"]
