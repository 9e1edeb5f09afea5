"""Fills in a page's forms as a browser does, for tests that need no browser."""

import re
from dataclasses import dataclass, field
from html import unescape
from html.parser import HTMLParser


@dataclass
class Form:
    action: str
    method: str
    values: dict[str, list[str]] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    """Each field's tag or, for an input, its type."""
    offers: dict[str, str] = field(default_factory=dict)
    buttons: list[str] = field(default_factory=list)
    """Where each of its buttons posts to."""

    def __getitem__(self, name):
        return (self.values.get(name) or [""])[0]

    def submit(self, client, typed=(), **more):
        """Posts it. None unticks a box."""
        data = {**self.values, **dict(typed), **more}
        return client.post(self.action, {k: v for k, v in data.items() if v is not None})


class FormReader(HTMLParser):
    def __init__(self, address):
        super().__init__()
        self.address, self.forms = address, {}
        self.form = self.select = self.textarea = None
        self.in_template = False

    def handle_starttag(self, tag, pairs):
        given = dict(pairs)
        name, form = given.get("name", ""), self.forms.get(given.get("form"), self.form)
        if tag == "template":
            self.in_template = True
        elif tag == "form":
            self.form = Form(given.get("action") or self.address, given.get("method", "get"))
            self.forms[given.get("id") or len(self.forms)] = self.form
        elif tag == "button" and form and given.get("type") != "button":
            form.buttons.append(given.get("formaction") or form.action)
        elif tag == "option" and self.select:
            values, is_multiple = self.select
            if "selected" in given or not (values or is_multiple):
                values[:] = [*(values if is_multiple else []), given.get("value") or ""]
        elif tag in ("input", "select", "textarea") and form and name:
            if self.in_template or "disabled" in given or "__prefix__" in name:
                return
            kind = form.kinds[name] = given.get("type", "text") if tag == "input" else tag
            form.offers[name] = given.get("data-names", "")
            values = form.values.setdefault(name, [])
            if tag == "select":
                self.select = values, "multiple" in given
            elif tag == "textarea":
                self.textarea = values
                values.append("")
            elif kind not in ("checkbox", "radio") or "checked" in given:
                values.append(given.get("value", "on" if kind == "checkbox" else ""))

    def handle_data(self, text):
        if self.textarea:
            self.textarea[-1] += text.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag == "template":
            self.in_template = False
        elif tag in ("form", "select", "textarea"):
            setattr(self, tag, None)


def forms_in(response):
    reader = FormReader(response.wsgi_request.get_full_path())
    reader.feed(response.text)
    return [form for form in reader.forms.values() if form.method == "post"]


def form_in(response, holding="opened"):
    """Gives the page's form that has this field."""
    return next(form for form in forms_in(response) if holding in form.kinds)


def text_of(response, folded=True):
    """Gives a page's own text, with or without what is folded away."""
    html = response.text.partition('id="content"')[2]
    left_out = "script" if folded else "script|details|textarea"
    html = re.sub(rf"<({left_out})\b.*?</\1>", "", html, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"""<(?:[^>"']|"[^"]*"|'[^']*')*>""", "", html)).split())
