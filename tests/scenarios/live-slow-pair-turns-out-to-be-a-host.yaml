# With the third host busy, n1's slow port can only be pinned on a pair. Then the job ends.
site: {hosts: 3}
faults:
  - {at: {host: 3}, does: runs_job, until_second: 40}
  - {at: {host: 1}, does: {slows_to: 0.3}, direction: out}
at_second:
  39: ["slow_link n[1-2]"]
  60: [slow_host n1 out]
findings: [slow_host n1 out]
