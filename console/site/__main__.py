from console.site.cli import main

main()
