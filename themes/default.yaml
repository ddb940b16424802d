# Dark blue, with bright faults. To make a theme of your own, copy this file and pass it to
# --theme. A key that you leave out keeps the value given here.
background: "#0e131b" # or `terminal`, to keep the terminal's own
text: "#d5dde8"
faint: "#76849a"      # legends, units and notes
border: "#303c4f"
accent: "#5fd7ff"     # the cursor, the keys and the panel in focus
good: "#5fd7a7"
warning: "#ffc857"
bad: "#ff6b81"
# Healthy cells, from better than expected to the limit of normal.
calm: ["#123f5c", "#15597a", "#1f8496"]
# The rest, from just past that limit to the end of the scale.
alarm: ["#c2508f", "#ff7a59", "#ffe066"]
