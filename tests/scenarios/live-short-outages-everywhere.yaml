# The whole fabric stops for a moment, again and again.
site: {hosts: 8}
faults:
  - {at: fabric, does: outage, from_second: 10, repeats: {for_seconds: 0.5, every_seconds: 5}}
at_second:
  60: ["loss n[1-8]"]
findings: ["loss n[1-8]"]
