from django.urls import path

from splitter.planning.views import facts, pivot, sequences

urlpatterns = [
    path("sequences/<int:pk>/", sequences.sequence_page, name="sequence"),
    path("sequences/<int:pk>/start/", sequences.start_sequence, name="start_sequence"),
    path("sequences/packaging/", sequences.packaging_advice, name="packaging_advice"),
    path("locks/<int:pk>/delete/", sequences.delete_lock, name="delete_lock"),
    path("runs/<int:pk>/facts/", pivot.run_pivot, name="run_pivot"),
    path("runs/<int:pk>/undo-sequence/", sequences.undo_sequence, name="undo_sequence"),
    path("facts/", pivot.pivot_page, name="pivot"),
    path("facts/<int:pk>/", facts.fact_list, name="facts"),
    path("facts/<int:pk>/edit/", facts.edit_fact, name="edit_fact"),
]
