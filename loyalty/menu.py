from console.kit.menu import Item

GROUPS = {
    "Loyalty": [
        Item.of("loyalty.pointblock", "Point blocks", "savings"),
        Item.of("loyalty.member", "Members", "card_membership", also=("/loyalty/members/",)),
        Item.of(
            "loyalty.transaction", "Transactions", "receipt_long", also=("/loyalty/transactions/",)
        ),
        Item("Rejected", "block", "rejected_transactions", "loyalty.view_transaction"),
        Item.of("loyalty.entry", "Ledger", "menu_book"),
        Item("Reconciliation", "balance", "loyalty_reconciliation", "loyalty.view_entry"),
        Item("Batching", "calculate", "loyalty_batching", "kit.view_preferencevalue"),
        Item.of("loyalty.program", "Programs", "loyalty"),
        Item.of("loyalty.partner", "Partners", "handshake"),
    ],
}
