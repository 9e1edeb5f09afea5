"""compose.yaml, as far as it can be checked without an engine. Part of `./run check-integration`.

No image is built. Docker Compose reads the file, and the services' commands are run on this host.
"""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.integration import downloads
from tests.integration.web import serving
from tests.support.cluster import ROOT, eventually
from tests.support.installation import free_port

SECRETS = ["POSTGRES_PASSWORD", "REDIS_PASSWORD", "LOADSPLITTER_SECRET_KEY"]


def read_compose_file(folder, variables):
    shutil.copy(ROOT / "compose.yaml", folder)
    (folder / ".env").write_text("".join(f"{name}=a-{name}\n" for name in variables))
    command = [downloads.compose(), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env={}, capture_output=True, text=True)


@pytest.fixture
def composed(tmp_path):
    result = read_compose_file(tmp_path, [*SECRETS, "LOADSPLITTER_SOURCE_SHOP"])
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


@pytest.mark.parametrize("missing", SECRETS)
def test_no_secret_has_a_default(tmp_path, missing):
    result = read_compose_file(tmp_path, set(SECRETS) - {missing})
    assert result.returncode and f"{missing} is missing" in result.stderr


def test_only_the_console_is_published_and_every_server_has_a_health_check(composed):
    published = {name: each["ports"] for name, each in composed.items() if "ports" in each}
    assert [*published] == ["console"] and published["console"][0]["host_ip"] == "127.0.0.1"
    assert [name for name, each in composed.items() if "healthcheck" not in each] == ["migrate"]
    assert "LOADSPLITTER_SOURCE_SHOP" in composed["worker"]["environment"]
    assert not {"container_name", "hostname"} & composed["worker"].keys()  # Or it cannot scale.


def test_the_commands_start_and_their_health_checks_tell_up_from_down(
    composed, transactional_db, tmp_path
):
    port, launcher = free_port(), tmp_path / "loadsplitter"
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" "{ROOT}/manage.py" "$@"\n')
    launcher.chmod(0o755)
    env = os.environ | {
        "PATH": os.pathsep.join([str(tmp_path), f"{sys.prefix}/bin", os.environ["PATH"]]),
        "LOADSPLITTER_HOSTS": composed["console"]["environment"]["LOADSPLITTER_HOSTS"],
    }

    def here(command):
        changes = {"$$": "$", "0.0.0.0": "127.0.0.1", ":8000": f":{port}"}
        for old, new in changes.items():
            command = [word.replace(old, new) for word in command]
        return command

    def is_healthy(service):
        how, *test = here(composed[service]["healthcheck"]["test"])
        command = test if how == "CMD" else ["sh", "-c", *test]
        return subprocess.run(command, env=env, capture_output=True).returncode == 0

    subprocess.run(composed["migrate"]["command"], env=env, check=True, capture_output=True)
    with (
        serving("console", here(composed["console"]["command"]), port, env),
        serving("worker", here(composed["worker"]["command"]), port, env),
    ):
        eventually(lambda: is_healthy("console") and is_healthy("worker"))
    assert not is_healthy("console") and not is_healthy("worker")
