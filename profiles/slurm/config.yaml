# snakemake --profile profiles/slurm. The rules ask for GPUs, time and memory themselves.
executor: slurm
jobs: 50                     # submitted at a time
retries: 3                   # a job that was stopped goes on from the store, with more time
slurm-requeue: true          # or Snakemake would wait for a pre-empted job for ever
slurm-pass-command-as-script: true
latency-wait: 60             # for a shared file system to show another node's files
show-failed-logs: true

# default-resources:
#   slurm_account: my_project
#   slurm_partition: "'gpu' if wildcards.get('shard', '').startswith('gpu') else 'cpu'"
