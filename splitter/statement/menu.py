from console.kit.menu import Item

GROUPS = {"Your data": [Item.of("statement.contact", "Data sources", "database", order=10)]}
