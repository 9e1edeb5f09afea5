from django.forms import modelform_factory

from console.kit.config.section import Section
from splitter.history.models import SyncCriteria

Section("sync_criteria", modelform_factory(SyncCriteria, exclude=["id"]), order=60)
