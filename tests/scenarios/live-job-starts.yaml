# A job starts on two hosts and takes most of their bandwidth. They are busy, not slow.
site: {hosts: 8}
faults:
  - {at: {host: 1}, does: runs_job, from_second: 30}
  - {at: {host: 2}, does: runs_job, from_second: 30}
  - {at: {host: 1}, does: {slows_to: 0.4}, from_second: 30}
  - {at: {host: 2}, does: {slows_to: 0.4}, from_second: 30}
at_second:
  120: []
findings: []
says: [busy]
