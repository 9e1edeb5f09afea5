from django.urls import path

from loyalty import calculator, views

urlpatterns = [
    path("loyalty/members/<int:pk>/", views.statement, name="member_statement"),
    path("loyalty/transactions/new/", views.new_transaction, name="new_transaction"),
    path("loyalty/transactions/rejected/", views.rejected, name="rejected_transactions"),
    path("loyalty/transactions/<int:pk>/retry/", views.retry_transaction, name="retry_transaction"),
    path("loyalty/engine/", views.start_engine, name="start_loyalty_engine"),
    path("loyalty/reconciliation/", views.reconcile, name="loyalty_reconciliation"),
    path("loyalty/batching/", calculator.calculator, name="loyalty_batching"),
    path("loyalty/batching/apply/", calculator.apply_batching, name="apply_batching"),
]
