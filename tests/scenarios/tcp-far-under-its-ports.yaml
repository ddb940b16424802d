# TCP reaches a fifth of the ports' speed everywhere. The hosts may be the cause, so it is a note.
site: {hosts: 6, port_mbps: 100000}
faults:
  - {at: fabric, does: {slows_to: 0.2}}
findings: []
says: ["reaches 19 Gb/s, and its ports can carry 100 Gb/s"]
