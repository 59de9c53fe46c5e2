scheduler: greedy          # measuring jobs run one at a time, and a solver would only add delay
force-use-threads: true    # small rules run in this process, and do not expand the matrix again
keep-going: true
rerun-incomplete: true
rerun-triggers: [mtime]    # what a file stands for is in its name
nolock: true               # the workflow holds a lock of its own, which a kill does not leave behind
