from django.urls import path

from console.kit import views

urlpatterns = [
    path("preferences/", views.preferences, name="preferences"),
    path("preferences/change/", views.change_preference, name="change_preference"),
    path("channels/<str:name>/test/", views.test_channel, name="test_channel"),
    path("tokens/new/", views.new_token, name="new_token"),
    path("tokens/<int:pk>/revoke/", views.revoke_token, name="revoke_token"),
]
