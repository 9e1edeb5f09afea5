"""Schemathesis, against our own OpenAPI description. Part of `./run check-integration`.

The console has no source, channel, folder or search server, and no worker. So whatever is sent, it
can connect only to the tests' own PostgreSQL and Redis.

For a longer search: TEST_SCHEMATHESIS_OPTIONS="--max-examples 200 --seed 2".
"""

import os
import subprocess
import sys
from pathlib import Path

from console.kit.models import Token
from splitter.engine.models import Chain
from splitter.engine.routines import chains
from tests.integration.web import web
from tests.splitter.history.support import criteria, orders, synced
from tests.support.work import add_items, add_one, apply, load, work

SETTINGS = Path(__file__).with_name("schemathesis.toml")
CONFIGURATION = """
[[jobs]]
name = "Known"
component = "add_one"
schedule = "0 3 * * *"
inputs = { below = "integer" }
schedule_inputs = { below = 5 }

[[chains]]
name = "Known"
processes = [{ job = "Known", inputs = { below = 7 } }]

[[service_levels]]
name = "Known"
goal = { after = "1h" }
deadline = { after = "2h" }

[[loyalty_programs]]
name = "Known"
"""


def test_every_answer_keeps_to_the_description(transactional_db, user_in, tmp_path):
    add_items(3), work(add_one()), orders(), criteria("Known"), synced("Known")
    apply(CONFIGURATION)
    load("loyalty-members", "id,program\nKnown,Known")
    load("sla-assignments", "id,service_level,start\nKnown,Known,2026-01-05")
    chains.start(Chain.objects.get(), None)
    token = Token.objects.issue(user_in("Administrator"), "test")
    with web() as port:
        command = [sys.executable, "-m", "schemathesis.cli", "--config-file", SETTINGS, "run"]
        options = ["--header", f"Authorization: Bearer {token}"]
        options += os.environ.get("TEST_SCHEMATHESIS_OPTIONS", "").split()
        result = subprocess.run(
            [*command, f"http://127.0.0.1:{port}/api/openapi.json", *options],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        print(result.stdout, result.stderr)
    assert result.returncode == 0
