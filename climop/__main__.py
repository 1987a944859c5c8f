from climop.cli import main

main()
