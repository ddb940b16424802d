# For a light background. The darker a cell, the worse.
background: "#fbfaf7"
text: "#232a35"
faint: "#667085"
border: "#c9ced8"
accent: "#0063b1"
good: "#0a7d52"
warning: "#a35c00"
bad: "#c81e45"
calm: ["#d6e9f2", "#b5d8e8", "#8fc3d9"]
alarm: ["#f0913c", "#d92d45", "#7a0f4b"]
