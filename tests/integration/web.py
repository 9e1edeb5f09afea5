"""The command `web` on the tests' own database, and Debian's nginx in front of any server."""

import os
import socket
from contextlib import contextmanager

import trustme

from console.site.stack.services import Service, Services
from tests.integration.downloads import from_this_system
from tests.splitter.sources.support import scratch_home
from tests.support.cluster import MANAGE
from tests.support.installation import free_port

NGINX = """
daemon off; master_process off; pid {folder}/nginx.pid; events {{}}
http {{
    access_log off;
    client_body_temp_path {folder}/body; proxy_temp_path {folder}/proxy;
    fastcgi_temp_path {folder}/other; uwsgi_temp_path {folder}/other; scgi_temp_path {folder}/other;
    server {{
        listen 127.0.0.1:{port} ssl;
        ssl_certificate {folder}/server.pem; ssl_certificate_key {folder}/server.pem;
        {directives}
    }}
}}
"""


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def serving(name, command, port, env, **options):
    """Runs a server until the block ends, and yields its log."""
    with scratch_home() as home, Services(home) as services:
        services.start(Service(name, [*map(str, command)], lambda: listens(port), env, options))
        yield home.log(name)


@contextmanager
def web(**variables):
    """Yields its port. A request that ends in a crash fails the test."""
    port = free_port()
    command = [*MANAGE, "web", "--bind", f"127.0.0.1:{port}"]
    with serving("web", command, port, os.environ | variables, cwd="/") as log:
        yield port
        assert "Internal Server Error" not in log.read_text(), log.read_text()[-20_000:]


def certify(folder):
    """Writes a key and certificate for loopback, and returns the file of their authority."""
    authority = trustme.CA()
    server = authority.issue_cert("localhost", "127.0.0.1")
    server.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    return folder / "authority.pem"


@contextmanager
def nginx(folder, directives):
    """Yields its port, which takes TLS only, and the file of its certificate's authority."""
    program, port = from_this_system("nginx", "usr/sbin/nginx"), free_port()
    authority, settings = certify(folder), folder / "nginx.conf"
    settings.write_text(NGINX.format(folder=folder, port=port, directives=directives))
    with serving("nginx", [program.path, "-c", settings, "-e", "stderr"], port, program.env):
        yield port, authority
