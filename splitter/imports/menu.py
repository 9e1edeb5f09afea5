from console.kit.menu import Item

GROUPS = {"Data": [Item.of("imports.upload", "Imports", "upload_file", also=("/import/",))]}
