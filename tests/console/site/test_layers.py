"""import-linter holds the layers in Python. This holds them in templates."""

import re
import tomllib

from django.apps import apps
from django.urls import get_resolver

from tests.support.cluster import ROOT

CONTRACT = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
    "contracts"
][0]
HEIGHTS = {
    package.strip(): -depth
    for depth, layer in enumerate(CONTRACT["layers"])
    for package in layer.split("|")
}


def package_of(module):
    return next((each for each in HEIGHTS if f"{module}.".startswith(f"{each}.")), None)


def owners():
    """The package that each named address belongs to."""
    found = {}
    for app in get_resolver().url_patterns:
        if package := package_of(getattr(getattr(app, "urlconf_name", None), "__name__", "")):
            found |= {pattern.name: package for pattern in app.url_patterns}
    for model in apps.get_models():
        for view in ("changelist", "add", "change", "delete"):
            name = f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}"
            found[name] = package_of(model._meta.app_config.name)
    return found


def test_no_template_links_to_a_higher_layer_or_to_another_area():
    known, checked = owners(), 0
    for config in apps.get_app_configs():
        if own := package_of(config.name):
            for path in (ROOT / "templates" / config.label).rglob("*.html"):
                for name in re.findall(r"{% url '([^']+)'", path.read_text()):
                    if other := known.get(name):
                        assert other == own or HEIGHTS[other] < HEIGHTS[own], (path, name)
                        checked += 1
    assert checked > 50
