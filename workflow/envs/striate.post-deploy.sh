#!/usr/bin/env bash
# Jobs must run the very code that planned them, so striate is linked and not installed. The Snakefile says where it is.
set -euo pipefail
python -m pip install --quiet --requirement "$STRIATE_LOCK"
ln -s "$STRIATE_PACKAGE" "$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/striate"
