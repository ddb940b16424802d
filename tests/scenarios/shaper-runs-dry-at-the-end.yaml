# The same, but only the last pair or two of each host are slow. They get no blame.
site: {hosts: 12, bucket_megabytes: 1350}
findings: []
says: [token-bucket shaper]
