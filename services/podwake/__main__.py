from podwake.cli.main import main

main()
