from console.kit.menu import Item

GROUPS = {
    "Planning": [
        Item.of("planning.sequence", "Sequences", "format_list_numbered", also=("/sequences/",)),
        Item("Facts", "pivot_table_chart", "pivot", "planning.view_cube"),
        Item.of("planning.variant", "Variants", "data_object"),
        Item.of("planning.lock", "Master locks", "lock", also=("/locks/",)),
    ],
    "Planning model": [
        Item.of("planning.function", "Functions", "function"),
        Item.of("planning.aggregationlevel", "Aggregation levels", "layers"),
        Item.of("planning.cube", "Cubes", "deployed_code"),
        Item.of("planning.multiprovider", "Multiproviders", "stacks"),
        Item.of("planning.characteristic", "Characteristics", "label"),
    ],
}
