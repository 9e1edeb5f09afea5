"""The embedded Redis. It only wakes workers, so it keeps nothing on disk."""

from console.site.stack import programs
from console.site.stack.home import Home
from console.site.stack.services import Service


def url(home: Home) -> str:
    return f"unix://{home.sockets}/redis.sock"


def service(home: Home) -> Service:
    server = programs.redis()
    socket = ["--unixsocket", f"{home.sockets}/redis.sock", "--unixsocketperm", "700"]
    return Service(
        "redis",
        [str(server.path), "--port", "0", "--save", "", *socket],
        lambda: _answers(home),
        env=server.env,
        options={"cwd": home.sockets},
    )


def _answers(home: Home) -> bool:
    from redis import Redis, RedisError

    try:
        with Redis.from_url(url(home)) as client:
            return bool(client.ping())
    except RedisError:
        return False
