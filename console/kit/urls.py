from django.urls import path

from console.kit import views

urlpatterns = [
    path("preferences/", views.preferences, name="preferences"),
    path("preferences/change/", views.change_preference, name="change_preference"),
]
