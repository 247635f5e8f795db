# For `--use-conda`. The script beside this file adds the packages of envs/requirements.lock.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
