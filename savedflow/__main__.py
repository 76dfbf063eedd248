from savedflow.cli import main

main()
