from layermark.cli._main import main

main()
