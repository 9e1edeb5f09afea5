from console.kit.menu import Item

GROUPS = {"Data": [Item.of("links.link", "Links", "link", order=55, also=("/links/",))]}
