from django.urls import path

from splitter.engine import routine_views, views

urlpatterns = [
    path("runs/<int:pk>/", views.run_page, name="run"),
    path("runs/<int:pk>/control/", views.control_run, name="control_run"),
    path("servers/<int:pk>/drain/", views.drain_server, name="drain_server"),
    path("runs/<int:pk>/again/", views.run_again, name="run_again"),
    path("jobs/<int:pk>/", routine_views.job_page, name="job"),
    path("jobs/<int:pk>/act/", routine_views.act_on_job, name="act_on_job"),
    path("chains/<int:pk>/", routine_views.chain_page, name="chain"),
    path("chains/<int:pk>/act/", routine_views.act_on_chain, name="act_on_chain"),
    path("chain-runs/<int:pk>/", routine_views.chain_run_page, name="chain_run"),
    path("chain-runs/<int:pk>/control/", routine_views.control_chain_run, name="control_chain_run"),
    path("schedule-preview/", routine_views.next_times, name="next_times"),
]
