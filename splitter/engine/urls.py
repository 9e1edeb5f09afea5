from django.urls import path

from splitter.engine import views

urlpatterns = [
    path("runs/<int:pk>/", views.run_page, name="run"),
    path("runs/<int:pk>/control/", views.control_run, name="control_run"),
    path("servers/<int:pk>/drain/", views.drain_server, name="drain_server"),
]
