from layermark.cli.main import main

main()
