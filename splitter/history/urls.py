from django.urls import path

from splitter.history.views import criteria, orders

urlpatterns = [
    path("sync-criteria/preview/", criteria.preview, name="criteria_preview"),
    path("sync-criteria/<int:pk>/trigger/", criteria.trigger, name="trigger_sync"),
    path("orders/search/", orders.search, name="order_search"),
    path("orders/coverage/", orders.show_coverage, name="order_coverage"),
    path("orders/archive/", orders.archive_orders, name="archive_orders"),
    path("orders/rebuild/", orders.rebuild_index, name="rebuild_order_index"),
    path("orders/<int:pk>/", orders.show_order, name="order"),
    path("orders/exceptions/<int:pk>/", orders.waive, name="waive_exception"),
]
