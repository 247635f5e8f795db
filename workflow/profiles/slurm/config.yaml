# Needs `pip install ".[slurm]"`. The partitions and the account are the only things to edit.
default-resources:
  # slurm_partition: cpu        # without it, the cluster's default partition
  # slurm_account: my_lab
  runtime: 30
# config:
#   gpu_partition: gpu          # without it, no job asks for a GPU

executor: slurm
jobs: 100
local-cores: 1
retries: 2                      # each retry asks for half as much again of memory, disk and time
keep-going: true
latency-wait: 60
