from django.urls import path

from splitter.assignment import views

urlpatterns = [
    path("runs/<int:pk>/changes/", views.report, name="assignment_report"),
    path("runs/<int:pk>/undo/", views.revert, name="revert_assignment"),
    path("records/<int:pk>/assign/", views.assign_by_hand, name="assign_by_hand"),
]
