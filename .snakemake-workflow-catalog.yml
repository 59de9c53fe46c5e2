usage:
  mandatory-flags:
    desc: >-
      None. Install Layermark with pip into Snakemake's environment first, since the rules call its
      Python package.
    flags: ""
  software-stack-deployment:
    conda: true
    apptainer: false
    apptainer+conda: false
    report: true
