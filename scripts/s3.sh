#!/bin/sh
# Makes .cache/s3/bin a directory that has SeaweedFS, the tests' S3 server. They start it themselves.
set -eu
# 4.18 takes no object for 15 seconds after each start.
"$(dirname "$0")/conda.sh" s3 seaweedfs=4.09 >/dev/null
