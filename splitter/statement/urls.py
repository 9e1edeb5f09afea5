from django.urls import path

from splitter.statement import views
from splitter.statement.table import views as table_views

urlpatterns = [
    path("sources/<int:pk>/test/", views.test_source, name="test_source"),
    path("rehearsals/", views.rehearse, name="rehearse"),
    path("rehearsals/<int:pk>/", views.rehearsal_result, name="rehearsal"),
    path("table-jobs/fields/", table_views.table_fields, name="table_fields"),
    path("table-jobs/matches/", table_views.table_matches, name="table_matches"),
    path("runs/<int:pk>/undo-table/", table_views.undo_table, name="undo_table"),
]
