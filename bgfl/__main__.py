from bgfl.cli.main import main

main()
