# The settings of root's forkpen server. Each flag of `forkpen serve --help` is a key.
# Test a change with `sudo forkpen serve --check`, and take it up with
# `sudo systemctl restart forkpen`. Sandboxes go on meanwhile.

# listen: 0.0.0.0:443
# domain: sandboxes.example.com
# acme: letsencrypt
# max-sandboxes: 200
# gpus: all
# allow-mount:
#   - /srv/datasets
# otlp-endpoint: http://localhost:4318
