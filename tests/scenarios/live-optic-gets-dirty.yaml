# Long frames begin to get lost in mid-run, and the optic is cleaned later.
site: {hosts: 16}
faults:
  - {at: {host: 7}, does: {loses_long_frames: 0.02}, direction: out, from_second: 30, until_second: 90}
at_second:
  80: [loss n07 out]
  120: []
findings: [loss n07 out]
says: [only long frames suffer]
