from auditlog.models import LogEntry
from django.conf import settings
from django.contrib.auth.models import Group, User

from console.kit.roles import maintain_groups


def log_in(client, password):
    return client.post("/login/", {"username": "viewer", "password": password})


def test_repeated_failures_lock_the_account(client, user_in):
    user_in("Viewer")
    assert [log_in(client, "wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    assert "Too many failed logins" in log_in(client, "a password for tests").text


def test_a_user_need_not_be_staff_but_must_be_active(client, user_in):
    user = user_in("Viewer")
    assert log_in(client, "a password for tests").url == "/"
    user.is_active = False
    user.save()
    assert client.get("/").status_code == 302
    assert log_in(client, "a password for tests").status_code == 200


def test_there_is_no_default_user_key_or_debug(db):
    assert not User.objects.exists() and not settings.DEBUG
    key = settings.HOME.path / "secret-key"
    assert key.read_text() == settings.SECRET_KEY and key.stat().st_mode & 0o077 == 0


def test_the_audit_log_holds_no_password(user_in):
    user = user_in("Viewer")
    assert user.password[-10:] not in str(
        list(LogEntry.objects.values("changes", "serialized_data"))
    )


def test_a_permission_taken_from_a_group_stays_away(db):
    operators = Group.objects.get(name="Operator")
    operators.permissions.remove(operators.permissions.get(codename="drain_server"))
    maintain_groups()
    assert not operators.permissions.filter(codename="drain_server").exists()
