from django.urls import path

from splitter.imports import views

urlpatterns = [
    path("import/", views.upload, name="upload"),
    path("import/<int:pk>/", views.map_columns, name="map_columns"),
    path("export/<slug:name>/", views.export, name="export"),
]
