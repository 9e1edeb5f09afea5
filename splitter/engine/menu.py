from console.kit.menu import Item

GROUPS = {
    "Operate": [
        Item.of("engine.run", "Runs", "play_circle"),
        Item.of("engine.job", "Jobs", "event_repeat"),
        Item.of("engine.chain", "Process chains", "account_tree"),
        Item.of("engine.server", "Servers", "dns"),
        Item.of("engine.configuration", "Configurations", "call_split"),
    ],
}
