from django.forms import modelform_factory

from console.kit.config.section import Section
from loyalty.models import Partner, PointBlock, Program

Section("loyalty_programs", modelform_factory(Program, exclude=["id"]), order=60)
Section("loyalty_partners", modelform_factory(Partner, exclude=["id"]), order=61)
Section("point_blocks", modelform_factory(PointBlock, exclude=["id"]), order=62)
