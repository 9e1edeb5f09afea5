from console.kit.config.section import Section
from splitter.links.forms import LinkForm

Section("links", LinkForm, order=85)
