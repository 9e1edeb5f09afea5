from console.kit.menu import Item

GROUPS = {
    "Assignment": [
        Item.of("assignment.rule", "Rules", "rule"),
        Item.of("assignment.person", "People", "group"),
        Item.of(
            "assignment.assignment", "Assignments", "assignment_ind", also=("/assignment/change/",)
        ),
    ],
}
