from django.urls import path

from splitter.records import views

urlpatterns = [
    path("distribute/", views.distribute, name="distribute"),
    path("distribute/matches/<int:pk>/", views.matches, name="matches"),
]
