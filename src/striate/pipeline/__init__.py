"""What joins the package to Snakemake: planning a study's jobs, and running each of them.

Planning happens whenever the Snakefile is read, so it imports nothing slow.
"""
