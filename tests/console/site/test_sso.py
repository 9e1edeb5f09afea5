"""Single sign-on against a provider on loopback. check_sso.py does it in the browser."""

from datetime import timedelta

import pytest
from auditlog.models import LogEntry
from django.contrib.auth.models import Group, User
from django.test import Client
from django.utils import timezone

from console.kit.models import Token
from console.kit.refusal import Refusal
from console.site.models import Identity
from console.site.sso.provider import Provider
from splitter.engine.models import Job
from tests.support.provider import new_key, provider, variables


@pytest.fixture(scope="module")
def running():
    with provider() as started:
        yield started


@pytest.fixture
def use(settings, monkeypatch):
    def configure(issuer, /, **changes):
        changed = {f"LOADSPLITTER_OIDC_{name.upper()}": value for name, value in changes.items()}
        for name, value in (variables(issuer) | changed).items():
            monkeypatch.setenv(name, value)
        settings.SSO_PROVIDER = Provider.from_environment()

    return configure


@pytest.fixture
def idp(running, use, db):
    use(running.url)
    return running


def callback_for(idp, client, page=""):
    return idp.authorize(client.get("/login/sso/", {"next": page}).url)


def log_in(idp, subject, page="", **claims):
    """Returns the client, and the page at which it arrives."""
    idp.person, client = {"sub": subject, **claims}, Client()
    return client, client.get(callback_for(idp, client, page), follow=True)


def groups_of(subject):
    return {each.name for each in Group.objects.filter(user__identity__subject=subject)}


def test_groups_follow_the_provider_and_without_one_all_access_ends(idp):
    profile = {"preferred_username": "ann", "given_name": "Ann", "groups": ["it-ops", "other"]}
    earlier, page = log_in(idp, "s1", "/kit/token/?q=x", **profile)
    assert page.redirect_chain[-1][0] == "/kit/token/?q=x"
    assert groups_of("s1") == {"Operator", "Viewer"}
    assert earlier.session.get_expiry_date() <= timezone.now() + timedelta(hours=12)
    ann = User.objects.get(username="ann", first_name="Ann")
    program = Client(headers={"Authorization": f"Bearer {Token.objects.issue(ann, 'x')}"})

    log_in(idp, "s1", preferred_username="renamed", groups="it-admins")
    assert groups_of("s1") == {"Administrator"} and User.objects.get().username == "ann"
    assert (earlier.get("/").status_code, program.get("/api/runs").status_code) == (200, 200)

    User.objects.update(is_superuser=True)
    assert "You are in no group" in log_in(idp, "s1", groups=["other"])[1].text
    assert (earlier.get("/").status_code, program.get("/api/runs").status_code) == (302, 403)
    changes = LogEntry.objects.filter(changes__has_key="groups")
    assert {each.additional_data["user"] for each in changes} == {"Single sign-on"}


def test_tokens_rest_once_the_provider_has_not_vouched_for_a_month(idp):
    log_in(idp, "s1", groups=["it-ops"])
    User.objects.create_superuser("local")
    leaver, local = (
        Client(headers={"Authorization": f"Bearer {Token.objects.issue(user, 'x')}"})
        for user in User.objects.order_by("pk")
    )
    User.objects.update(last_login=timezone.now() - timedelta(days=29))
    assert leaver.get("/api/runs").status_code == 200
    User.objects.update(last_login=timezone.now() - timedelta(days=31))
    assert "has not logged in through single sign-on for 30 days" in leaver.get("/api/runs").text
    for address in ("/api/runs", "/api/openapi.json", "/metrics"):
        assert (leaver.get(address).status_code, local.get(address).status_code) == (403, 200)
    log_in(idp, "s1", groups=["it-ops"])
    assert leaver.get("/api/runs").status_code == 200


@pytest.mark.parametrize("groups", [None, [], ["Administrator"], "it-ops-2", {"it-ops": 1}, [[1]]])
def test_a_stranger_gets_no_account(idp, groups):
    assert "You are in no group" in log_in(idp, "s1", groups=groups)[1].text
    assert not User.objects.exists()


def test_no_name_or_address_leads_to_another_account(idp):
    local = User.objects.create_superuser("Admin", "a@example.com", "a password for tests")
    other_issuer = User.objects.create_user("elsewhere")
    Identity.objects.create(user=other_issuer, issuer="https://other.example", subject="s1")
    profile = {"preferred_username": "admin", "email": local.email, "groups": ["it-ops"]}
    pages = [log_in(idp, subject, **profile)[1] for subject in ("s1", "s2", "s1")]
    assert [each.context["user"].username for each in pages] == ["admin-2", "admin-3", "admin-2"]
    assert not local.groups.exists() and not other_issuer.groups.exists()


def test_a_schedule_follows_its_user_and_never_passes_to_a_namesake(idp):
    log_in(idp, "s1", preferred_username="ann", groups=["it-ops"])
    Job.objects.create(name="J", component="add_one", run_as="ann")
    Job.objects.update(edited_by="ann")
    ann = User.objects.get(username="ann")
    ann.username = "ann.smith"
    ann.save()
    assert Job.objects.values_list("run_as", "edited_by").get() == ("ann.smith", "ann.smith")
    ann.delete()
    log_in(idp, "s2", preferred_username="ann.smith", groups=["it-ops"])
    assert Identity.objects.get().user.username == "ann.smith-2"


def test_a_wrong_mapping_does_not_keep_a_demoted_user_in_their_group(idp):
    log_in(idp, "s1", groups=["it-admins"])
    Group.objects.filter(name="Viewer").update(name="Readers")
    log_in(idp, "s1", groups=["it-ops"])
    assert "Administrator" not in groups_of("s1")


def test_its_accounts_take_no_password_and_can_be_deactivated(idp, administrator):
    log_in(idp, "s1", preferred_username="<b>o b\0", groups=["it-ops"])
    user = User.objects.get(username="-b-o-b")
    user.set_password("set by hand"), user.save()
    refused = Client().post("/login/", {"username": user.username, "password": "set by hand"})
    assert "logs in with single sign-on" in refused.text

    form = f"/auth/user/{user.pk}/change/"
    assert f"s1 at {idp.url}" in administrator.get(form).text
    assert administrator.post(form, {"username": "bob"}).status_code == 302
    assert groups_of("s1") == {"Operator", "Viewer"}
    assert "“bob” has been deactivated" in log_in(idp, "s1", groups=["it-ops"])[1].text


def test_a_callback_works_once_and_only_in_its_own_browser(idp, client):
    idp.person = {"sub": "s1", "groups": ["it-ops"]}
    callback = callback_for(idp, client, "https://elsewhere.example/")
    assert "not started in this browser" in Client().get(callback, follow=True).text
    assert client.get(callback).url == "/"
    assert "not started in this browser" in client.get(callback, follow=True).text
    forged = client.get("/login/sso/callback/?error=x&error_description=Call+me", follow=True)
    assert "was not accepted" in forged.text and "Call me" not in forged.text


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"aud": "another"}, "was not accepted"),
        ({"aud": "another", "azp": "console"}, "was not accepted"),
        ({"iss": "https://another.example"}, "was not accepted"),
        ({"nonce": "another"}, "was not accepted"),
        ({"sub": ""}, "was not accepted"),
        ({"exp": 1}, "token has expired"),
    ],
)
def test_a_token_that_is_not_for_this_login_is_refused(idp, claims, words):
    assert words in log_in(idp, "s1", groups=["it-ops"], **claims)[1].text
    assert not User.objects.exists()


def test_a_wrong_signature_or_secret_lets_nobody_in(idp, use, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(idp, "signing_key", new_key())
        assert "was not accepted" in log_in(idp, "s1", groups=["it-ops"])[1].text
    use(idp.url, client_secret="mistyped")
    assert "was not accepted" in log_in(idp, "s1", groups=["it-ops"])[1].text
    assert not User.objects.exists()


def test_groups_may_come_from_another_claim_or_the_userinfo(idp, use, monkeypatch):
    monkeypatch.setattr(idp, "userinfo", {"roles": ["a=b"]})
    use(f"{idp.url}/", groups_claim="roles", groups="a=b=Operater")
    assert "Did you mean “Operator”?" in log_in(idp, "s1")[1].text
    use(f"{idp.url}/", groups_claim="roles", groups="a=b=Operator")
    log_in(idp, "s1")
    assert groups_of("s1") == {"Operator"}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"client_secret": ""}, "also needs LOADSPLITTER_OIDC_CLIENT_SECRET"),
        ({"issuer": "http://login.example"}, "must be an https:// address"),
        ({"groups": "Operator"}, "provider-group=Operator"),
        ({"group": "a=Viewer"}, "Did you mean “LOADSPLITTER_OIDC_GROUPS”"),
    ],
)
def test_a_wrong_variable_is_named(use, changes, words):
    with pytest.raises(Refusal, match=words):
        use("https://login.example", **changes)


def test_without_the_variables_it_is_not_offered(client, db):
    assert "single sign-on" not in client.get("/login/").text
    assert "is not set up" in client.get("/login/sso/", follow=True).text
