from django.urls import path

from sla.views import agent, assignments, attainment, levels

urlpatterns = [
    path("sla/assignments/new/", assignments.add, name="new_sla_assignment"),
    path("sla/assignments/<int:pk>/", assignments.show, name="sla_assignment"),
    path("sla/assignments/<int:pk>/change/", assignments.change, name="change_sla_assignment"),
    path("sla/levels/<int:pk>/recompute/", levels.recompute, name="sla_recompute"),
    path("sla/agent/", agent.overview, name="sla_agent"),
    path("sla/advisor/", agent.advisor, name="sla_advisor"),
    path("sla/advisor/apply/", agent.apply_advice, name="apply_sla_advice"),
    path("sla/attainment/", attainment.attainment, name="sla_attainment"),
]
