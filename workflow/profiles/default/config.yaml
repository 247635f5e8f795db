# Snakemake applies this to every run, on top of any other profile, through the link `profiles` beside the Snakefile.

# Every result is written whole or not at all, so an interrupted job can always just run again.
rerun-incomplete: true
# striate locks each study itself. That lock ends with its process, and studies do not disturb each other's.
nolock: true
