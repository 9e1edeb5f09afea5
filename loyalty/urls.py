from django.urls import path

from loyalty.views import calculator, pages

urlpatterns = [
    path("loyalty/members/<int:pk>/", pages.statement, name="member_statement"),
    path("loyalty/transactions/new/", pages.new_transaction, name="new_transaction"),
    path("loyalty/transactions/rejected/", pages.rejected, name="rejected_transactions"),
    path("loyalty/transactions/<int:pk>/retry/", pages.retry_transaction, name="retry_transaction"),
    path("loyalty/engine/", pages.start_engine, name="start_loyalty_engine"),
    path("loyalty/reconciliation/", pages.reconcile, name="loyalty_reconciliation"),
    path("loyalty/batching/", calculator.calculator, name="loyalty_batching"),
    path("loyalty/batching/apply/", calculator.apply_batching, name="apply_batching"),
]
