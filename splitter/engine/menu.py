from console.kit.menu import Item

GROUPS = {
    "Operate": [
        Item.of(
            "engine.run",
            "Runs",
            "play_circle",
            also=("/runs/", "/engine/event/", "/engine/failure/"),
        ),
        Item.of("engine.job", "Jobs", "event_repeat", also=("/jobs/",)),
        Item.of(
            "engine.chain", "Process chains", "account_tree", also=("/chain", "/engine/chainrun/")
        ),
        Item.of("engine.server", "Servers", "dns"),
        Item.of("engine.configuration", "Configurations", "call_split"),
    ],
}
