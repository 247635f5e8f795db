# One machine with one GPU or several: one job a device. It fails, rather than falls back, if there is none.
cores: all
config:
  device: cuda
