from django.urls import path

from splitter.history import criteria_views, views

urlpatterns = [
    path("sync-criteria/preview/", criteria_views.preview, name="criteria_preview"),
    path("sync-criteria/<int:pk>/trigger/", criteria_views.trigger, name="trigger_sync"),
    path("orders/search/", views.search, name="order_search"),
    path("orders/coverage/", views.show_coverage, name="order_coverage"),
    path("orders/archive/", views.archive_orders, name="archive_orders"),
    path("orders/rebuild/", views.rebuild_index, name="rebuild_order_index"),
    path("orders/<int:pk>/", views.show_order, name="order"),
    path("orders/exceptions/<int:pk>/", views.waive, name="waive_exception"),
]
