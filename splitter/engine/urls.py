from django.urls import path

from splitter.engine.views import routines, runs, starting

urlpatterns = [
    path("runs/<int:pk>/", runs.run_page, name="run"),
    path("runs/<int:pk>/control/", runs.control_run, name="control_run"),
    path("runs/<int:pk>/decide/", runs.decide_on_run, name="decide_on_run"),
    path("servers/<int:pk>/drain/", runs.drain_server, name="drain_server"),
    path("runs/<int:pk>/again/", runs.run_again, name="run_again"),
    path("jobs/<int:pk>/", routines.job_page, name="job"),
    path("jobs/<int:pk>/act/", routines.act_on_job, name="act_on_job"),
    path("jobs/<int:pk>/run/", starting.ask_for_inputs, name="job_inputs"),
    path("runs/<int:pk>/inputs/<str:name>/", starting.download_input, name="run_input"),
    path("jobs/looks/<int:pk>/", starting.look_before_starting, name="look"),
    path("chains/<int:pk>/", routines.chain_page, name="chain"),
    path("chains/<int:pk>/act/", routines.act_on_chain, name="act_on_chain"),
    path("chain-runs/<int:pk>/", routines.chain_run_page, name="chain_run"),
    path("chain-runs/<int:pk>/control/", routines.control_chain_run, name="control_chain_run"),
    path("schedule-preview/", routines.next_times, name="next_times"),
]
