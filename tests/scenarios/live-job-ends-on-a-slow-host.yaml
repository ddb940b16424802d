# A job runs on four hosts from the start, and one of them sends slowly. That shows only when the job ends.
site: {hosts: 6}
faults:
  - {at: {host: 1}, does: runs_job, until_second: 30}
  - {at: {host: 2}, does: runs_job, until_second: 30}
  - {at: {host: 3}, does: runs_job, until_second: 30}
  - {at: {host: 4}, does: runs_job, until_second: 30}
  - {at: {host: 2}, does: {slows_to: 0.3}, direction: out}
at_second:
  29: []
  45: [slow_host n2 out]
  120: [slow_host n2 out]
findings: [slow_host n2 out]
