# For `--use-conda`. The script beside this file adds the packages of envs/requirements.lock.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
