from weaktag.cli import main

main()
