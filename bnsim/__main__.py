from bnsim.cli import main

main()
