# Every path drops to 60% in mid-run. The finding stands when no faster reading is left, until the repair.
site: {hosts: 6}
faults:
  - {at: fabric, does: {slows_to: 0.6}, from_second: 30, until_second: 200}
at_second:
  60: ["slow_fabric n[1-6]"]
  199: ["slow_fabric n[1-6]"]
  260: []
findings: ["slow_fabric n[1-6]"]
says: [earlier in this run the rail reached]
