"""What Snakemake lacks: a study's plan, the resources of its jobs, GPU claims and the study's lock.

Planning happens whenever the Snakefile is read, so it imports nothing slow.
"""
