# Each host may send a gigabyte at full speed. All run dry in the middle of the sweep.
site: {hosts: 12, bucket_megabytes: 1000}
findings: []
says: [token-bucket shaper]
