# A job starts, and its own traffic makes all its hosts lose pings alike.
site: {hosts: 8}
faults:
  - {at: {host: 1}, does: runs_job, from_second: 30}
  - {at: {host: 1}, does: {loses: 0.1}, direction: in, from_second: 30}
  - {at: {host: 2}, does: runs_job, from_second: 30}
  - {at: {host: 2}, does: {loses: 0.1}, direction: in, from_second: 30}
  - {at: {host: 3}, does: runs_job, from_second: 30}
  - {at: {host: 3}, does: {loses: 0.1}, direction: in, from_second: 30}
  - {at: {host: 4}, does: runs_job, from_second: 30}
  - {at: {host: 4}, does: {loses: 0.1}, direction: in, from_second: 30}
at_second:
  120: []
findings: []
