from console.kit.menu import Item

GROUPS = {
    "Operate": [
        Item("Distribute Data", "rocket_launch", "distribute", "engine.start_run", order=1)
    ],
    "Records": [
        Item.of("records.record", "Records", "table_rows"),
        Item.of("records.objecttype", "Object types", "category"),
        Item.of("records.stagedrow", "Staged rows", "playlist_add_check"),
    ],
}
