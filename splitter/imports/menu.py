from console.kit.menu import Item

GROUPS = {"Your data": [Item.of("imports.upload", "Imports", "upload_file", also=("/import/",))]}
