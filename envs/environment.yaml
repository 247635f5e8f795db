# From the top of a checkout: conda env create --file envs/environment.yaml
name: striate
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - pip:
      - --requirement requirements.lock
      - ..
