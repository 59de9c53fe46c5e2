"""From what users write (configs, files, quoted layers) to the runs that it asks for."""
