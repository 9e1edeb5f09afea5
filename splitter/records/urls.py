from django.urls import path

from splitter.records import views

urlpatterns = [
    path("distribute/", views.distribute, name="distribute"),
    path("distribute/matches/<int:pk>/", views.matches, name="matches"),
    path("jobs/new/", views.new_job, name="new_job"),
    path("jobs/<int:pk>/edit/", views.edit_job, name="edit_job"),
]
