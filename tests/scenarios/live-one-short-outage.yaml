# One blip, which many trains meet, is no pattern.
site: {hosts: 8}
faults:
  - {at: fabric, does: outage, from_second: 20, until_second: 21}
at_second:
  60: []
findings: []
