from django.urls import path

from splitter.links.views import editor, pages

urlpatterns = [
    path("links/new/", editor.edit, name="new_link"),
    path("links/form/", editor.lay_out, name="link_form"),
    path("links/preview/", editor.show_preview, name="link_preview"),
    path("links/<int:pk>/", pages.show, name="link"),
    path("links/<int:pk>/edit/", editor.edit, name="edit_link"),
    path("links/<int:pk>/sync/", pages.sync, name="sync_link"),
    path("links/<int:pk>/settle/", pages.settle, name="settle_conflicts"),
]
