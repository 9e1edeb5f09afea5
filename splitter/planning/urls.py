from django.urls import path

from splitter.planning.views import facts, sequences

urlpatterns = [
    path("sequences/<int:pk>/", sequences.sequence_page, name="sequence"),
    path("sequences/<int:pk>/start/", sequences.start_sequence, name="start_sequence"),
    path("sequences/packaging/", sequences.packaging_advice, name="packaging_advice"),
    path("locks/<int:pk>/delete/", sequences.delete_lock, name="delete_lock"),
    path("facts/", facts.pivot_page, name="pivot"),
    path("facts/<int:pk>/", facts.fact_list, name="facts"),
    path("facts/<int:pk>/edit/", facts.edit_fact, name="edit_fact"),
]
