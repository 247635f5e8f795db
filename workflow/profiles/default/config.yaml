# One machine, all its cores, and its GPUs if it has any. `striate run` uses this unless told otherwise.
cores: all
