from splitter.engine.models.chain import Chain, ChainRun, Process, ProcessRun
from splitter.engine.models.configuration import Configuration, ServerConfiguration
from splitter.engine.models.job import Job
from splitter.engine.models.log import Event, Failure
from splitter.engine.models.rollout import Look, RunInput
from splitter.engine.models.run import Run
from splitter.engine.models.server import Server, Turn
from splitter.engine.models.work import Attempt, Chunk, Step, Task

__all__ = [
    "Attempt",
    "Chain",
    "ChainRun",
    "Chunk",
    "Configuration",
    "Event",
    "Failure",
    "Job",
    "Look",
    "Process",
    "ProcessRun",
    "Run",
    "RunInput",
    "Server",
    "ServerConfiguration",
    "Step",
    "Task",
    "Turn",
]
