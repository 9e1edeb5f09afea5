"""Single sign-on in the browser, against the real web server. Part of `./run check-integration`."""

import re
from contextlib import contextmanager

import requests
from playwright.sync_api import expect

from tests.integration import downloads
from tests.integration.web import serving, web
from tests.support.installation import free_port
from tests.support.provider import variables


@contextmanager
def provider(port, token_seconds=3600):
    """oidc-provider-mock."""
    command = [downloads.oidc_provider(), f"--port={port}", f"--token-max-age={token_seconds}"]
    with serving("provider", [*command, "--require-nonce=true"], port, {}):
        yield


def describe(port, subject, **claims):
    address = f"http://127.0.0.1:{port}/users/{subject}"
    requests.put(address, json=claims, timeout=60).raise_for_status()


@contextmanager
def visitor(page, port):
    """A browser that has never been here."""
    context = page.context.browser.new_context(base_url=f"http://127.0.0.1:{port}")
    # The provider's page names a style sheet on the internet.
    context.route(re.compile(r"^https://"), lambda route: route.abort())
    expect.set_options(timeout=30_000)
    yield context.new_page()
    context.close()


def log_in(tab, subject, path="/"):
    tab.goto(path)
    tab.get_by_role("link", name="Log in with single sign-on").click()
    authorize(tab, subject)


def authorize(tab, subject):
    tab.get_by_placeholder("sub").fill(subject)
    tab.get_by_role("button", name="Authorize").click()


def assert_refused(tab, words):
    expect(tab.get_by_text(words)).to_be_visible()
    tab.goto("/")
    expect(tab).to_have_url(re.compile("/login/"))


def test_the_whole_flow_and_each_way_in_which_it_is_refused(page):
    idp = free_port()
    with web(**variables(f"http://127.0.0.1:{idp}")) as port, visitor(page, port) as tab:
        with provider(idp):
            describe(idp, "s1", preferred_username="ann", groups=["it-admins"])
            log_in(tab, "s1", "/auth/user/?q=ann")
            expect(tab.get_by_role("row", name="ann")).to_contain_text("Single sign-on")

            tab.context.clear_cookies()
            tab.goto("/login/sso/")
            tab.goto(re.sub(r"state=\w+", "state=wrong", tab.url))
            authorize(tab, "s1")
            assert_refused(tab, "not started in this browser")

            tab.goto("/login/sso/")
            tab.get_by_role("button", name="Deny").click()
            assert_refused(tab, "did not let you in")

            describe(idp, "s1", groups=["it-ops"])
            log_in(tab, "s1")
            expect(tab.locator("#dashboard")).to_be_visible()
            assert tab.goto("/auth/user/").status == 403

            describe(idp, "s1", groups=[])
            tab.context.clear_cookies()
            log_in(tab, "s1")
            assert_refused(tab, "You are in no group")

        with provider(idp, token_seconds=-600):
            describe(idp, "s1", groups=["it-admins"])
            log_in(tab, "s1")
            assert_refused(tab, "token has expired")

        tab.get_by_role("link", name="Log in with single sign-on").click()
        assert_refused(tab, "The provider cannot be reached")
        tab.get_by_label("Username").fill("administrator")
        tab.locator("[name=password]").fill("a password for tests")
        tab.keyboard.press("Enter")
        expect(tab.locator("#dashboard")).to_be_visible()
