from django.urls import path

from splitter.statement import views

urlpatterns = [
    path("sources/<int:pk>/test/", views.test_source, name="test_source"),
    path("rehearsals/", views.rehearse, name="rehearse"),
    path("rehearsals/<int:pk>/", views.rehearsal_result, name="rehearsal"),
]
