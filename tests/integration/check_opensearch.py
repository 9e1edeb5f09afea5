"""A real OpenSearch, with TLS and a password. Part of `./run check-integration`.

conda-forge's build has no security plugin, so nginx asks for the password.
"""

import os
import shutil
from pathlib import Path

import pytest
import requests
from django.core.management.base import CommandError

from console.site.stack.home import is_root
from splitter.history.index import choice
from tests.integration import downloads
from tests.integration.web import nginx, serving
from tests.splitter.history import test_search
from tests.splitter.history.runs import test_archive, test_sync
from tests.splitter.history.support import criteria, found, orders, staged, synced
from tests.splitter.sources.support import scratch_home
from tests.support.cluster import eventually
from tests.support.installation import free_port

NOBODY = 65534
GUARD = """
    auth_basic search; auth_basic_user_file {folder}/passwords; client_max_body_size 100m;
    location / {{ proxy_pass http://127.0.0.1:{port}; }}
"""


@pytest.fixture(scope="module")
def node():
    """Yields its port."""
    programs, java, port = downloads.opensearch_home(), downloads.java_home(), free_port()
    with scratch_home() as home:
        folder = home.sockets  # Its path has no spaces, which OpenSearch's scripts cannot take.
        shutil.copytree(programs, folder, copy_function=_link_or_copy)
        (folder / "plugins").mkdir(exist_ok=True)
        # It refuses to run as root.
        account = {"user": NOBODY, "group": NOBODY} if is_root() else {}
        for path in [folder, folder / "logs", folder / "config"] if account else []:
            os.chown(path, NOBODY, NOBODY)
        settings = {
            "discovery.type": "single-node",
            "network.host": "127.0.0.1",
            "http.port": port,
            "transport.port": free_port(),
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        command = [folder / "bin/opensearch", *(f"-E{k}={v}" for k, v in settings.items())]
        env = {
            "PATH": os.defpath,
            "OPENSEARCH_JAVA_HOME": str(java),
            "OPENSEARCH_TMPDIR": str(folder / "logs"),
            # Without the second compiler it starts in half the time.
            "OPENSEARCH_JAVA_OPTS": "-Xms512m -Xmx512m -XX:TieredStopAtLevel=1",
        }
        with serving("opensearch", command, port, env, cwd=folder, **account):
            health = f"http://127.0.0.1:{port}/_cluster/health?wait_for_status=green"
            eventually(lambda: requests.get(health, timeout=60).ok, every=0.2)
            yield port


def _link_or_copy(source, target):
    if Path(source).suffix == ".jar":
        Path(target).symlink_to(source)
    else:
        shutil.copy(source, target)


@pytest.fixture(scope="module")
def guarded(node, tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    (folder / "passwords").write_text("console:{PLAIN}se/s@me\n")
    with nginx(folder, GUARD.format(folder=folder, port=node)) as (port, authority):
        yield f"https://console:se%2Fs%40me@localhost:{port}", authority


@pytest.fixture
def lose_index(node, guarded, db, monkeypatch):
    """In place of the history tests' fixture, which gives them the other back ends."""
    url, authority = guarded
    monkeypatch.setenv(choice.VARIABLE, url)
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))

    def lose():
        requests.delete(f"http://127.0.0.1:{node}/test-*", timeout=60).raise_for_status()

    yield lose
    lose()


BORROWED = [
    test_sync.test_it_indexes_and_stages_the_months_of_its_enterprise_without_drafts,
    test_sync.test_a_changed_order_is_indexed_again_and_only_where_it_now_belongs,
    test_archive.test_it_previews_and_moves_the_old_staged_orders_whole,
    test_archive.test_a_lost_index_stops_archiving_until_it_is_rebuilt_from_history_and_archive,
]
globals().update({each.__name__: each for each in BORROWED})


def test_searching(lose_index):
    orders(), orders("###,2011-02-01,,,Bo Other", enterprise="OTHER")
    criteria(), criteria("Other", enterprise_code="OTHER")
    synced(), synced("Other")
    test_search.test_by_words_id_enterprise_and_dates()
    test_search.test_an_archived_order_is_found_whole()


def test_a_wrong_password_stops_the_run_and_is_not_shown(lose_index, guarded, monkeypatch):
    orders(), criteria()
    monkeypatch.setenv(choice.VARIABLE, guarded[0].replace("se%2Fs%40me", "mistyped"))
    run = synced()
    assert (run.state, staged()) == ("failed", [])
    assert "Check the user and password" in run.error and "mistyped" not in run.error


def test_an_unknown_authority_is_not_trusted(lose_index, guarded, monkeypatch):
    orders(), criteria(), synced()
    monkeypatch.delenv("SSL_CERT_FILE")
    # The certificate holds this name too. Under another URL, a new client is made.
    monkeypatch.setenv(choice.VARIABLE, guarded[0].replace("localhost", "127.0.0.1"))
    with pytest.raises(CommandError, match="The search server"):
        found("müller")
