# One machine: all its cores, and its GPUs if it has any.
cores: all
