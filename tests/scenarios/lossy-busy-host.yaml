# Four hosts run a job, and only one of them loses pings.
site: {hosts: 6}
faults:
  - {at: {host: 1}, does: runs_job}
  - {at: {host: 2}, does: runs_job}
  - {at: {host: 3}, does: runs_job}
  - {at: {host: 4}, does: runs_job}
  - {at: {host: 2}, does: {loses: 0.1}, direction: in}
findings: [loss n2 in]
says: [the host runs a job]
