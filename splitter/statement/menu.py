from console.kit.menu import Item

GROUPS = {"Data": [Item.of("statement.contact", "Data sources", "database", order=60)]}
