from console.kit.menu import Item

GROUPS = {"Your data": [Item.of("links.link", "Links", "link", order=20, also=("/links/",))]}
